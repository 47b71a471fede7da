#version 460
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"

// Computes each element from the same one of each operand. elementwise.go describes the operations.
layout(local_size_x = 256) in;
layout(push_constant) uniform Arguments {
    Floats dst, a, b, c, d, e, f, g;
    uint op, count, cols, activation;
    float number;
};

const uint ADD = 0, SUB = 1, MUL = 2, DIV = 3, MIN = 4, MAX = 5, GATE = 6, EXP = 7, LOG = 8, SQRT = 9, ACTIVATE = 10,
    SLOPE = 11, ELU = 12, ELU_SLOPE = 13, BLEND = 14, SCALE = 15, SCALE_SHIFT = 16, STANDARDIZE = 17, STANDARDIZE_GRADIENT = 18;

float compute(uint i) {
    float x = a.at[i];
    switch (op) {
    case ADD: return x + b.at[i];
    case SUB: return x - b.at[i];
    case MUL: return x * b.at[i];
    case DIV: return x / b.at[i];
    case MIN: return smaller(x, b.at[i]);
    case MAX: return larger(x, b.at[i]);
    case GATE: return atMost(b.at[i], c.at[i]) ? 0.0 : x;
    case EXP: return exponential(x);
    case LOG: return logarithm(x);
    case SQRT: return root(x);
    case ACTIVATE: return activate(x, activation);
    case SLOPE: return timesSlope(x, b.at[i], activation);
    case ELU: return larger(x, exponential(smaller(x, 0.0)) - 1.0);
    case ELU_SLOPE: return x * (smaller(b.at[i], 0.0) + 1.0);
    case BLEND: return x + number * (b.at[i] - x);
    }
    uint j = i % cols;
    switch (op) {
    case SCALE: return activate(x * b.at[j], activation);
    case SCALE_SHIFT: return activate(x * b.at[j] + c.at[j], activation);
    case STANDARDIZE: return (x - d.at[j]) * b.at[j] + c.at[j];
    }
    float dx = x * d.at[j] + ((b.at[i] - c.at[j]) * e.at[j] + f.at[j]);
    return activation == IDENTITY ? dx : timesSlope(dx, g.at[i], activation);
}

void main() {
    uint i = ELEMENT;
    if (i < count) dst.at[i] = compute(i);
}
