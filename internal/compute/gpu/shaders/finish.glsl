// What a product does to each sum before it stores it: the values of finish in multiply.go.
const uint PLAIN = 0, BIAS = 1, SLOPE = 2, ACCUMULATE = 3;

void store(uint row, uint col, float sum) {
    uint i = row * dstStride + col;
    if (finish == BIAS) sum += operand.at[col];
    if (finish == ACCUMULATE) sum += dst.at[i];
    dst.at[i] = finish == SLOPE ? timesSlope(sum, operand.at[i], activation) : activate(sum, activation);
}
