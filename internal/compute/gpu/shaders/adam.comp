#version 460
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"

// A step of Adam, as kernel.Adam takes it. optimizer.go describes the arguments.
layout(local_size_x = 256) in;
layout(push_constant) uniform Arguments {
    Floats params, grads, m, v, constants, guards;
    uint count, norms, conditions;
    float maxNorm;
};

float flush(float moment) { return abs(moment) <= 1e-30 ? 0.0 : moment; }

void main() {
    uint i = ELEMENT;
    if (i >= count) return;
    float squares = 0.0;
    for (uint j = 0; j < norms; j++) squares += guards.at[j];
    bool cancelled = !isFinite(squares);
    for (uint j = norms; j < norms + conditions; j++) cancelled = cancelled || floatBitsToUint(guards.at[j]) << 1 != 0;
    if (cancelled) return;

    float beta1 = constants.at[0], beta2 = constants.at[1], stepSize = constants.at[2];
    float invSqrtBias2 = constants.at[3], eps = constants.at[4], decay = constants.at[5];
    float g = grads.at[i] * (maxNorm > 0.0 ? min(1.0, maxNorm / (sqrt(squares) + 1e-6)) : 1.0);
    precise float rest1 = 1.0 - beta1, rest2 = 1.0 - beta2;
    float first = flush(beta1 * m.at[i] + rest1 * g), second = flush(beta2 * v.at[i] + rest2 * g * g);
    m.at[i] = first;
    v.at[i] = second;
    params.at[i] = params.at[i] * decay - stepSize * (first / (sqrt(second) * invSqrtBias2 + eps));
}
