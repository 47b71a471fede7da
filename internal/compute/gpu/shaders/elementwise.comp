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
    SLOPE = 11, ELU = 12, ELU_SLOPE = 13, GELU = 14, GELU_SLOPE = 15, SIGMOID = 16, ERF = 17, SIN = 18, COS = 19, FLOOR = 20,
    BLEND = 21, SCALE = 22, SCALE_SHIFT = 23, STANDARDIZE = 24, STANDARDIZE_GRADIENT = 25;

// errorFunction has the formula of the CPU's kernel.
float errorFunction(float x) {
    x = smaller(larger(x, -4.0), 4.0);
    float s = x * x;
    float high = 8.7637511e-5 + s * (-5.66850712e-6 + s * 1.41854097e-7);
    return hyperbolicTangent(x * (1.12837927 + s * (0.102769056 + s * (-1.91830308e-4 + s * (-6.19785118e-4 + s * high)))));
}

float normalCDF(float x) { return 0.5 + 0.5 * errorFunction(x * 0.70710678); }

// wave returns sin(x + quarters·π/2). GLSL's sin and cos promise only three digits.
float wave(float x, int quarters) {
    if (!isFinite(x)) return NAN;
    float turns = round(x * 0.63661977);
    precise float r = ((x - turns * 1.5703125) - turns * 4.8375129699707031e-4) - turns * 7.5497899548918822e-8;
    r = clamp(r, -1.0, 1.0); // a huge x has no digits left
    quarters += int(mod(turns, 4.0));
    float s = r * r;
    float sine = r * (1.0 - s / 6.0 * (1.0 - s / 20.0 * (1.0 - s / 42.0 * (1.0 - s / 72.0))));
    float cosine = 1.0 - s / 2.0 * (1.0 - s / 12.0 * (1.0 - s / 30.0 * (1.0 - s / 56.0)));
    return ((quarters & 1) == 0 ? sine : cosine) * ((quarters & 2) == 0 ? 1.0 : -1.0);
}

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
    case GELU: return x * normalCDF(x);
    case GELU_SLOPE: return x * (normalCDF(b.at[i]) + b.at[i] * 0.39894228 * exponential(-0.5 * b.at[i] * b.at[i]));
    case SIGMOID: return 1.0 / (1.0 + exponential(smaller(-x, 80.0)));
    case ERF: return errorFunction(x);
    case SIN: return wave(x, 0);
    case COS: return wave(x, 1);
    case FLOOR: return isFinite(x) ? floor(x) : x;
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
