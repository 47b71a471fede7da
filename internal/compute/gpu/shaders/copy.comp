#version 460
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"

// Copies a matrix bit for bit. A step of 0 repeats a row or a column.
layout(local_size_x = 256) in;
layout(push_constant) uniform Arguments {
    Words dst, x;
    uint count, cols, dstStride, rowStep, colStep;
};

void main() {
    uint i = ELEMENT;
    if (i >= count) return;
    uint row = i / cols, col = i % cols;
    dst.at[row * dstStride + col] = x.at[row * rowStep + col * colStep];
}
