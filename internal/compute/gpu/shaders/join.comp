#version 460
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"

// Adds up the pieces of a product's sums, in their order.
layout(local_size_x = 256) in;
layout(push_constant) uniform Arguments {
    Floats dst, operand, parts;
    uint rows, cols, dstStride, finish, activation, pieces;
};

#include "finish.glsl"

void main() {
    uint i = ELEMENT, count = rows * cols;
    if (i >= count) return;
    float sum = 0.0;
    for (uint part = 0; part < pieces; part += 4) { // four reads under way at once
        vec4 four;
        [[unroll]] for (uint j = 0; j < 4; j++) four[j] = part + j < pieces ? parts.at[(part + j) * count + i] : 0.0;
        sum += (four.x + four.y) + (four.z + four.w);
    }
    store(i / cols, i % cols, sum);
}
