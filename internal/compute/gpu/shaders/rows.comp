#version 460
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"

// Normalises rows, one in each workgroup.
layout(local_size_x = 32) in;
layout(push_constant) uniform Arguments {
    Floats dst, x, dy;
    uint op, rows, cols;
    float eps;
};

const uint SOFTMAX = 0, LOG_SOFTMAX = 1, STANDARDIZE = 2, STANDARDIZE_GRADIENT = 3;

shared float partial[32];

// combine returns the sum of all the threads' values, or else the largest.
float combine(float own, bool add) {
    barrier();
    partial[thread()] = own;
    barrier();
    float all = partial[0];
    for (uint i = 1; i < 32; i++) all = add ? all + partial[i] : larger(all, partial[i]);
    return all;
}

#define EACH for (uint i = group() * cols + thread(); i < (group() + 1) * cols; i += 32)
#define SUM(total, term) float total = 0.0; EACH total += term; total = combine(total, true)

void main() {
    if (group() >= rows) return;
    if (op <= LOG_SOFTMAX) {
        float top = x.at[group() * cols];
        EACH top = larger(top, x.at[i]);
        top = combine(top, false);
        SUM(powers, exponential(x.at[i] - top));
        EACH {
            precise float shifted = x.at[i] - top;
            dst.at[i] = op == SOFTMAX ? exponential(shifted) / powers : shifted - logarithm(powers);
        }
        return;
    }
    float n = float(cols);
    SUM(total, x.at[i]);
    float mean = total / n;
    SUM(squares, (x.at[i] - mean) * (x.at[i] - mean));
    float invStd = 1.0 / root(squares / n + eps);
    if (op == STANDARDIZE) {
        EACH dst.at[i] = (x.at[i] - mean) * invStd;
        return;
    }
    SUM(slopes, dy.at[i]);
    SUM(products, dy.at[i] * (x.at[i] - mean));
    EACH dst.at[i] = (dy.at[i] - slopes / n - (x.at[i] - mean) * (products / n) * invStd * invStd) * invStd;
}
