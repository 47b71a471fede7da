#version 460
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"

// A matrix product. Each workgroup takes a tile of 64×64 results and one piece of
// their sums, and each thread 4×4 of those. The pieces' results lie one below the other.
layout(local_size_x = 256) in;

// Axis gives the offset of each row or column. It has three levels for the windows of images.
struct Axis { uint inner, middle, innerStep, middleStep, outerStep; };

layout(push_constant) uniform Arguments {
    Floats dst, operand, a, b;
    uint rows, cols, dstStride, finish, activation, depth, piece, pieces;
    uint bRowStep, bColStep, aRowsAreRuns;
    Axis aRows, aCols;
};

#include "finish.glsl"

uint offset(Axis axis, uint i) {
    if (axis.inner == 0) return i * axis.innerStep;
    uint run = i / axis.inner, block = run / axis.middle;
    return (i - run * axis.inner) * axis.innerStep + (run - block * axis.middle) * axis.middleStep + block * axis.outerStep;
}

const uint TILE = 64, SLAB = 16;
// A slab of each operand, with 4 rows or columns in each element. The padding spreads writes over the banks.
shared vec4 aSlab[SLAB][TILE / 4 + 1], bSlab[SLAB][TILE / 4 + 1];

void main() {
    uint across = (cols + TILE - 1) / TILE, down = (rows + TILE - 1) / TILE;
    uint left = group() % across * TILE, top = group() / across % down * TILE, part = group() / across / down;
    if (part >= pieces) return;
    uint first = part * piece, end = min(depth, first + piece);

    // Each thread fetches one element of each slab, so that neighbours read neighbouring memory.
    uint x = thread() % 16, y = thread() / 16;
    uint aK = aRowsAreRuns != 0 ? x : y, aQuad = aRowsAreRuns != 0 ? y : x;
    uint bK = bRowStep == 1 ? x : y, bQuad = bRowStep == 1 ? y : x;
    uvec4 aAt, bAt;
    [[unroll]] for (uint i = 0; i < 4; i++) { // past the edge, it repeats the last row or column
        aAt[i] = offset(aRows, min(top + 4 * aQuad + i, rows - 1));
        bAt[i] = min(left + 4 * bQuad + i, cols - 1) * bColStep;
    }

    mat4 sums = mat4(0.0);
    vec4 aNext, bNext;
    // A slab is fetched while the one before it is multiplied.
    for (uint k = first; k < end + SLAB; k += SLAB) {
        aNext = bNext = vec4(0.0);
        if (k + aK < end) {
            uvec4 i = aAt + offset(aCols, k + aK);
            aNext = vec4(a.at[i.x], a.at[i.y], a.at[i.z], a.at[i.w]);
        }
        if (k + bK < end) {
            uvec4 i = bAt + (k + bK) * bRowStep;
            bNext = vec4(b.at[i.x], b.at[i.y], b.at[i.z], b.at[i.w]);
        }
        if (k > first) {
            [[unroll]] for (uint j = 0; j < SLAB; j++) {
                vec4 column = aSlab[j][y], row = bSlab[j][x];
                [[unroll]] for (uint i = 0; i < 4; i++) sums[i] = fma(vec4(column[i]), row, sums[i]);
            }
        }
        barrier();
        aSlab[aK][aQuad] = aNext;
        bSlab[bK][bQuad] = bNext;
        barrier();
    }

    [[unroll]] for (uint i = 0; i < 4; i++) {
        [[unroll]] for (uint j = 0; j < 4; j++) {
            uint row = top + 4 * y + i, col = left + 4 * x + j;
            if (row < rows && col < cols) store(part * rows + row, col, sums[i][j]);
        }
    }
}
