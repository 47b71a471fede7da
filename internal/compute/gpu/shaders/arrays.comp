#version 460
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"

// Computes each element from one small array among many. arrays.go describes the operations.
layout(local_size_x = 256) in;
layout(push_constant) uniform Arguments {
    Floats dst, a, b;
    uint op, count, rows, inner, cols, transposeA, transposeB;
};

const uint TAKE = 0, ADD_BACK = 1, REPEAT = 2, SUM = 3, MAX = 4, TO_FIRST_MAXIMUM = 5, TO_ALL_MAXIMA = 6, MULTIPLY = 7;

float maxGradient(uint row, uint col) {
    uint first = row / rows * rows;
    float own = a.at[row * cols + col], ties = 0.0;
    for (uint k = first; k < first + rows; k++) {
        float other = a.at[k * cols + col];
        bool tied = atMost(own, other);
        if (!atMost(other, own) || (tied && k < row && op == TO_FIRST_MAXIMUM)) return 0.0;
        if (tied) ties++;
    }
    return b.at[row / rows * cols + col] / (op == TO_ALL_MAXIMA ? ties : 1.0);
}

float compute(uint row, uint col) {
    Words table = Words(b);
    float result = 0.0;
    switch (op) {
    case TAKE:
        return a.at[row * inner + table.at[col]];
    case ADD_BACK:
        for (uint k = table.at[col]; k < table.at[col + 1]; k++) result += a.at[row * inner + table.at[k]];
        return result;
    case REPEAT:
        return a.at[row / rows * cols + col];
    case SUM:
    case MAX:
        result = a.at[row * rows * cols + col];
        for (uint k = 1; k < rows; k++) {
            float x = a.at[(row * rows + k) * cols + col];
            result = op == SUM ? result + x : larger(result, x);
        }
        return result;
    case TO_FIRST_MAXIMUM:
    case TO_ALL_MAXIMA:
        return maxGradient(row, col);
    }
    uint matrix = row / rows, i = row % rows;
    uint aAt = matrix * rows * inner + (transposeA != 0 ? i : i * inner), aStep = transposeA != 0 ? rows : 1;
    uint bAt = matrix * inner * cols + (transposeB != 0 ? col * inner : col), bStep = transposeB != 0 ? 1 : cols;
    for (uint k = 0; k < inner; k++) result = fma(a.at[aAt + k * aStep], b.at[bAt + k * bStep], result);
    return result;
}

void main() {
    uint i = ELEMENT;
    if (i < count) dst.at[i] = compute(i / cols, i % cols);
}
