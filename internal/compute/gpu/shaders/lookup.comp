#version 460
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"

// Computes each element from the same row of each operand. rows.go describes the operations.
layout(local_size_x = 256) in;
layout(push_constant) uniform Arguments {
    Floats dst, a, b, c;
    uint op, count, cols, aCols, bCols;
};

const uint ROW_SUM = 0, ARG_MAX = 1, PICK = 2, SCATTER = 3, MASK = 4, SORT = 5, PROJECT = 6, QUANTILE_HUBER = 7;

uint row, col;

float A(uint j) { return a.at[row * aCols + j]; }
float B(uint j) { return b.at[row * bCols + j]; }

bool names(float index, uint blocks) { return !isNaN(index) && index >= 0.0 && index < float(blocks); }

// before orders NaNs first, as Go does.
bool before(float x, float y) { return isNaN(x) ? !isNaN(y) : !isNaN(y) && x < y; }

float project() {
    const float rounding = 1e-3;
    float last = float(aCols - 1), sum = 0.0;
    for (uint j = 0; j < aCols; j++) {
        float position = B(0) + c.at[row] * float(j);
        float share = max(0.0, 1.0 - abs((isNaN(position) ? last : clamp(position, 0.0, last)) - float(col)));
        if (col >= aCols) share = (col == aCols ? position < -rounding : position > last + rounding) ? 1.0 : 0.0;
        sum += share * A(j);
    }
    return sum;
}

float quantileHuber() {
    float q = A(col % aCols), level = (float(col % aCols) + 0.5) / float(aCols), loss = 0.0, slope = 0.0;
    for (uint j = 0; j < bCols; j++) {
        precise float miss = B(j) - q;
        float near = clamp(miss, -1.0, 1.0), weight = miss < 0.0 ? 1.0 - level : level;
        loss += weight * near * (miss - 0.5 * near);
        slope -= weight * near;
    }
    return isFinite(loss) ? (col < aCols ? loss : slope) / float(bCols) : NAN;
}

float compute() {
    float sum = 0.0;
    uint best = 0;
    switch (op) {
    case ROW_SUM:
        for (uint j = 0; j < aCols; j++) sum += A(j);
        return sum;
    case ARG_MAX:
        for (uint j = 1; j < aCols; j++) best = !isNaN(A(best)) && before(A(best), A(j)) ? j : best;
        return float(best);
    case PICK:
        return names(B(0), aCols / cols) ? A(uint(B(0)) * cols + col) : NAN;
    case SCATTER:
        return names(B(0), cols / aCols) && uint(B(0)) == col / aCols ? A(col % aCols) : 0.0;
    case MASK:
        for (uint j = 0; j < cols; j++) sum += B(j);
        return B(col) == 0.0 && sum > 0.0 ? A(col) - 1e30 : A(col);
    case PROJECT:
        return project();
    }
    return quantileHuber();
}

void main() {
    uint i = ELEMENT;
    if (i >= count) return;
    row = i / cols;
    col = i % cols;
    if (op != SORT) {
        dst.at[i] = compute();
        return;
    }
    // An element's place is the number of those that go before it.
    uint place = 0;
    for (uint j = 0; j < cols; j++) place += (j < col ? !before(A(col), A(j)) : before(A(j), A(col))) ? 1 : 0;
    dst.at[row * cols + place] = A(col);
}
