#version 460
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"

// Step t of a recurrence, with a thread for each unit of each sequence. The records
// and gradients have the blocks that agent/ad/cells.go gives them.
layout(local_size_x = 256) in;
layout(push_constant) uniform Arguments {
    Floats records, keep, given, state, gradients;
    uint op, lstm, count, units, steps, t;
};

const uint BEGIN = 0, STEP = 1, UNSTEP = 2;

float sigmoid(float x) { return 0.5 + 0.5 * hyperbolicTangent(0.5 * x); }

// These name this thread's element of a block.
#define AT(matrix, blocks, row, block) matrix.at[((row) * (blocks) + (block)) * units + unit]
#define RECORD(block) AT(records, recordBlocks, row, block)
#define STATE(block) AT(state, stateBlocks, sequence, block)
#define GATE(block) AT(given, lstm != 0 ? 4 : 3, row, block)
#define GRADIENT(block) AT(gradients, lstm != 0 ? 4 : 6, row, block)

void main() {
    if (ELEMENT >= count) return;
    uint unit = ELEMENT % units, sequence = ELEMENT / units, row = sequence * steps + t;
    uint stateBlocks = lstm != 0 ? 2 : 1, recordBlocks = lstm != 0 ? 9 : 6;

    if (op == BEGIN) { // state is the first
        for (uint block = 0; block < stateBlocks; block++) {
            RECORD(stateBlocks + block) = keep.at[row] == 0.0 ? 0.0 : t == 0 ? STATE(block) : AT(records, recordBlocks, row - 1, block);
        }
    } else if (op == STEP && lstm != 0) { // given is what the input adds to the gates
        float i = RECORD(4) = sigmoid(RECORD(4) + GATE(0));
        float f = RECORD(5) = sigmoid(RECORD(5) + GATE(1));
        float g = RECORD(6) = hyperbolicTangent(RECORD(6) + GATE(2));
        float o = RECORD(7) = sigmoid(RECORD(7) + GATE(3));
        float c = RECORD(1) = f * RECORD(3) + i * g;
        float s = RECORD(8) = hyperbolicTangent(c);
        RECORD(0) = o * s;
    } else if (op == STEP) {
        float r = RECORD(2) = sigmoid(RECORD(2) + GATE(0));
        float z = RECORD(3) = sigmoid(RECORD(3) + GATE(1));
        float g = RECORD(5) = hyperbolicTangent(r * RECORD(4) + GATE(2));
        RECORD(0) = g + z * (RECORD(1) - g);
    } else { // given is the gradient of each h, and state that of the state after this step
        bool goesOn = t + 1 < steps && keep.at[row + 1] != 0.0;
        float dH = AT(given, 1, row, 0) + (goesOn ? STATE(0) : 0.0);
        if (lstm != 0) {
            float i = RECORD(4), f = RECORD(5), g = RECORD(6), o = RECORD(7), s = RECORD(8);
            float dC = (goesOn ? STATE(1) : 0.0) + dH * o * (1.0 - s * s);
            GRADIENT(0) = dC * g * i * (1.0 - i);
            GRADIENT(1) = dC * RECORD(3) * f * (1.0 - f);
            GRADIENT(2) = dC * i * (1.0 - g * g);
            GRADIENT(3) = dH * s * o * (1.0 - o);
            STATE(0) = 0.0;
            STATE(1) = dC * f;
        } else {
            float r = RECORD(2), z = RECORD(3), g = RECORD(5), d = dH * (1.0 - z) * (1.0 - g * g);
            GRADIENT(0) = GRADIENT(3) = d * RECORD(4) * r * (1.0 - r);
            GRADIENT(1) = GRADIENT(4) = dH * (RECORD(1) - g) * z * (1.0 - z);
            GRADIENT(2) = d;
            GRADIENT(5) = d * r;
            STATE(0) = dH * z;
        }
    }
}
