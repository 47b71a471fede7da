#version 460
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"

// Sums down the columns, over runs of rows. A workgroup takes one run of `width`
// columns, so it has 256/width threads for each.
layout(local_size_x = 256) in;
layout(push_constant) uniform Arguments {
    Floats dst, x, y, mean;
    uint term, rows, cols, run, runs, width;
    float divisor;
};

const uint X = 0, PRODUCT = 1, CENTRED_PRODUCT = 2, CENTRED_SQUARE = 3;

shared float partial[256];

float termAt(uint row, uint col) {
    uint i = row * cols + col;
    float value = term >= CENTRED_PRODUCT ? x.at[i] - mean.at[col] : x.at[i];
    return term == X ? value : value * (term == CENTRED_SQUARE ? value : y.at[i]);
}

void main() {
    uint across = (cols + width - 1) / width, lanes = 256 / width;
    uint col = group() % across * width + thread() % width, at = group() / across;
    if (at >= runs) return;
    float sum = 0.0;
    uint end = col < cols ? min(rows, (at + 1) * run) : 0;
    for (uint row = at * run + thread() / width; row < end; row += 4 * lanes) { // four reads under way at once
        vec4 four;
        [[unroll]] for (uint j = 0; j < 4; j++) four[j] = row + j * lanes < end ? termAt(row + j * lanes, col) : 0.0;
        sum += (four.x + four.y) + (four.z + four.w);
    }
    partial[thread()] = sum;
    for (uint span = 128; span >= width; span /= 2) {
        barrier();
        if (thread() < span) partial[thread()] += partial[thread() + span];
    }
    if (thread() < width && col < cols) dst.at[at * cols + col] = divisor == 1.0 ? partial[thread()] : partial[thread()] / divisor;
}
