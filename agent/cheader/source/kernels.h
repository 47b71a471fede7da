/* A header gets only those of these functions that its policy calls. Each is one paragraph, and
   calls only those above it. $ stands for the prefix, and @ for the prefix in capitals. */

static inline uint32_t $bits(float x) {
    union { float number; uint32_t bits; } u;
    u.number = x;
    return u.bits;
}

static inline float $from_bits(uint32_t bits) {
    union { float number; uint32_t bits; } u;
    u.bits = bits;
    return u.number;
}

/* This is ?: without a branch, so that a loop around it can be vectorised. */
static inline float $select(bool condition, float a, float b) {
    const uint32_t ones = 0u - (uint32_t)condition;
    return $from_bits(($bits(a) & ones) | ($bits(b) & ~ones));
}

/* This reads the bits, so it works under -ffast-math too. */
static inline bool $finite(const float *x, ptrdiff_t n) {
    uint32_t carries = 0;
    for (ptrdiff_t i = 0; i < n; i++) carries |= ($bits(x[i]) & 0x7f800000u) + 0x00800000u;
    return carries < 0x80000000u;
}

static inline bool $all_zero(const float *x, ptrdiff_t n) {
    uint32_t bits = 0;
    for (ptrdiff_t i = 0; i < n; i++) bits |= $bits(x[i]);
    return (bits & 0x7fffffffu) == 0;
}

static inline float $abs(float x) { return $from_bits($bits(x) & 0x7fffffffu); }

/* This gives a size that is not negative the sign of x. */
static inline float $with_sign(float size, float x) { return $from_bits($bits(size) | ($bits(x) & 0x80000000u)); }

static inline bool $is_nan(float x) { return (int32_t)($bits(x) & 0x7fffffffu) > 0x7f800000; }

static inline float $min(float a, float b) { return $select($is_nan(a), a, $select(a < b, a, b)); }

static inline float $max(float a, float b) { return $select($is_nan(a), a, $select(a > b, a, b)); }

static inline float $clamp(float x, float low, float high) { return $select(x < low, low, $select(x > high, high, x)); }

static inline float $relu(float x) { return x < 0.0f ? 0.0f : x; }

/* e^x is 2^n * (1 + rest). These three give n, the rest, and 2^n. */
static inline int32_t $exponent(float x) { return (int32_t)(x * 1.44269504f + 128.5f) - 128; }

static inline float $rest(float x, int32_t n) {
    const float r = x - (float)n * 0.693359375f + (float)n * 2.12194440e-4f, rr = r * r;
    return r + rr * (0.5f + r * (1.0f / 6) + rr * (1.0f / 24 + r * (1.0f / 120) + rr * (1.0f / 720 + r * (1.0f / 5040))));
}

static inline float $power(int32_t n) { return $from_bits((uint32_t)(n + 127) << 23); }

static inline float $exp(float x) {
    const float t = $select(x > -87.0f, $select(x < 89.0f, x, 89.0f), -87.0f);
    const int32_t n = $exponent(t);
    const float y = (1.0f + $rest(t, n)) * $power(n / 2) * $power(n - n / 2);
    return $select(x > -87.0f, y, $select(x < 0.0f, 0.0f, x));
}

/* This is e^x - 1, for x from -20 to 0. */
static inline float $expm1(float x) {
    const int32_t n = $exponent(x);
    return $rest(x, n) * $power(n) + ($power(n) - 1.0f);
}

static inline float $tanh(float x) {
    const float size = $abs(x), e = $expm1(-2.0f * $select(size < 10.0f, size, 10.0f));
    return $select($is_nan(x), x, $with_sign($abs(e) / (2.0f + e), x));
}

static inline float $elu(float x) {
    const float size = $abs(x);
    return $select(x < 0.0f, $expm1(-$select(size < 20.0f, size, 20.0f)), x);
}

static inline float $sigmoid(float x) { return 1.0f / (1.0f + $exp($select(x < -87.0f, 87.0f, -x))); }

static inline float $erf(float x) {
    const float t = $clamp(x, -4.0f, 4.0f), s = t * t;
    const float tail = -6.19785118e-4f + s * (8.7637511e-5f + s * (-5.66850712e-6f + s * 1.41854097e-7f));
    return $tanh(t * (1.12837927f + s * (0.102769056f + s * (-1.91830308e-4f + s * tail))));
}

static inline float $gelu(float x) { return 0.5f * x * (1.0f + $erf(x * 0.707106781f)); }

static inline float $log(float x) {
    const bool tiny = x < 1e-30f;
    const uint32_t bits = $bits(x * $select(tiny, 4294967296.0f, 1.0f)) + 0x004afb0du;
    const float n = (float)((int32_t)(bits >> 23) - 127) - $select(tiny, 32.0f, 0.0f);
    const float m = $from_bits((bits & 0x007fffffu) + 0x3f3504f3u); /* from sqrt(1/2) to sqrt(2) */
    const float s = (m - 1.0f) / (m + 1.0f), ss = s * s;
    const float y = n * 0.693147181f + s * (2.0f + ss * (2.0f / 3 + ss * (2.0f / 5 + ss * (2.0f / 7 + ss * (2.0f / 9)))));
    const float special = $select(x < 0.0f, $from_bits(0x7fc00000u), $select(x <= 0.0f, $from_bits(0xff800000u), x));
    return $select($bits(x) - 1u < 0x7f7fffffu, y, special);
}

/* Halving the exponent gives a first guess for Newton's method. */
static inline float $sqrt(float x) {
    const bool tiny = x < 1e-30f;
    const float t = x * $select(tiny, 4294967296.0f, 1.0f);
    float y = $from_bits(($bits(t) >> 1) + 0x1fc00000u);
    y = 0.5f * (y + t / y);
    y = 0.5f * (y + t / y);
    y = 0.5f * (y + t / y) * $select(tiny, 1.0f / 65536, 1.0f);
    return $select($bits(x) - 1u < 0x7f7fffffu, y, $select(x < 0.0f, $from_bits(0x7fc00000u), x));
}

static inline float $floor(float x) {
    const bool small_enough = $abs(x) < 8388608.0f;
    const float whole = (float)(int32_t)$select(small_enough, x, 0.0f);
    return $select(small_enough, whole - $select(whole > x, 1.0f, 0.0f), x);
}

/* This is the sine of an angle of -1 to 1 whole turns. */
static inline float $sine(float turns) {
    const float half = turns - $select($abs(turns) > 0.5f, $with_sign(1.0f, turns), 0.0f);
    const float a = 6.28318531f * $select($abs(half) > 0.25f, $with_sign(0.5f, half) - half, half), s = a * a;
    return a - a * s * (1.0f / 6 - s * (1.0f / 120 - s * (1.0f / 5040 - s * (1.0f / 362880 - s * (1.0f / 39916800.0f)))));
}

/* A large angle needs double precision to drop its whole turns. */
static inline float $wave(float x, double phase) {
    const double turns = (double)x * 0.15915494309189535 + phase;
    return $abs(x) < 1e18f ? $sine((float)(turns - (double)(int64_t)turns)) : x * 0.0f;
}

static inline float $sin(float x) { return $wave(x, 0.0); }

static inline float $cos(float x) { return $wave(x, 0.25); }

/* This shrinks the tails of a standardised feature, where plain normalisation would clip them. */
static inline float $compress(float z) {
    float size = $min($abs(z), 3.4028235e38f);
    if (size > 3.0f) size = 3.0f + $log(size - 2.0f);
    if (size > 5.0f) size = 5.0f + $log(size - 4.0f);
    return $with_sign(size, z);
}

static inline float $zoom(float offset, float scale) {
    const float u = $clamp(offset * scale, -1e6f, 1e6f);
    return scale > 0.0f ? u / $sqrt(1.0f + 0.25f * u * u) : 0.0f;
}

/* A compiler may not reorder a sum of floats, so these keep eight sums for it to vectorise. */
static inline float $sum(const float *x, ptrdiff_t n) {
    float sums[8], total = 0.0f;
    for (int j = 0; j < 8; j++) sums[j] = 0.0f;
    for (ptrdiff_t i = 0; i < n / 8; i++)
        for (int j = 0; j < 8; j++) sums[j] += x[8 * i + j];
    for (ptrdiff_t i = n / 8 * 8; i < n; i++) total += x[i];
    for (int j = 0; j < 8; j++) total += sums[j];
    return total;
}

static inline float $dot(const float *a, const float *b, ptrdiff_t n) {
    float sums[8], total = 0.0f;
    for (int j = 0; j < 8; j++) sums[j] = 0.0f;
    for (ptrdiff_t i = 0; i < n / 8; i++)
        for (int j = 0; j < 8; j++) sums[j] += a[8 * i + j] * b[8 * i + j];
    for (ptrdiff_t i = n / 8 * 8; i < n; i++) total += a[i] * b[i];
    for (int j = 0; j < 8; j++) total += sums[j];
    return total;
}

/* This computes panels of WIDTH outputs, whose sums stay in registers. A panel has a row of
   biases, and then a row of weights for each input. */
static @NOINLINE void $denseWIDTH(float *y, const float *x, const float *weights, ptrdiff_t inputs, ptrdiff_t panels) {
    for (; panels > 0; panels--, y += WIDTH) {
        float sums[WIDTH];
        for (int j = 0; j < WIDTH; j++) sums[j] = weights[j];
        weights += WIDTH;
        for (ptrdiff_t i = 0; i < inputs; i++, weights += WIDTH) {
            @UNROLL
            for (int j = 0; j < WIDTH; j++) sums[j] += x[i] * weights[j];
        }
        for (int j = 0; j < WIDTH; j++) y[j] = sums[j];
    }
}

static inline ptrdiff_t $arg_max(const float *x, ptrdiff_t n) {
    ptrdiff_t best = 0;
    for (ptrdiff_t i = 1; i < n; i++)
        if (x[i] > x[best]) best = i;
    return best;
}

static inline void $softmax(float *y, const float *x, ptrdiff_t n) {
    const float largest = x[$arg_max(x, n)];
    for (ptrdiff_t i = 0; i < n; i++) y[i] = $exp(x[i] - largest);
    const float scale = 1.0f / $sum(y, n);
    for (ptrdiff_t i = 0; i < n; i++) y[i] *= scale;
}

static inline void $log_softmax(float *y, const float *x, ptrdiff_t n) {
    const float largest = x[$arg_max(x, n)];
    for (ptrdiff_t i = 0; i < n; i++) y[i] = $exp(x[i] - largest);
    const float shift = $log($sum(y, n));
    for (ptrdiff_t i = 0; i < n; i++) y[i] = x[i] - largest - shift;
}

static inline void $standardize(float *y, const float *x, ptrdiff_t n, float eps) {
    const float mean = $sum(x, n) / (float)n;
    for (ptrdiff_t i = 0; i < n; i++) y[i] = x[i] - mean;
    const float scale = 1.0f / $sqrt($dot(y, y, n) / (float)n + eps);
    for (ptrdiff_t i = 0; i < n; i++) y[i] *= scale;
}

/* This takes the sum or the maximum of the rows that are present. No row gives zeros. */
static inline void $reduce(float *y, const float *x, const float *present, ptrdiff_t rows, ptrdiff_t cols, bool sum) {
    bool first = true;
    for (ptrdiff_t c = 0; c < cols; c++) y[c] = 0.0f;
    for (ptrdiff_t r = 0; r < rows; r++, x += cols) {
        if (present && present[r] <= 0.0f) continue;
        if (sum || first)
            for (ptrdiff_t c = 0; c < cols; c++) y[c] += x[c];
        else
            for (ptrdiff_t c = 0; c < cols; c++) y[c] = $max(y[c], x[c]);
        first = false;
    }
}

/* This is one head of one query. The rows of k and v hold all the heads. */
static inline void $attend(float *y, float *weights, const float *q, const float *k, const float *v, const float *present,
                           ptrdiff_t keys, ptrdiff_t heads, ptrdiff_t key_size, ptrdiff_t value_size, float scale) {
    for (ptrdiff_t i = 0; i < keys; i++)
        weights[i] = present && present[i] <= 0.0f ? -1e30f : scale * $dot(q, k + i * heads * key_size, key_size);
    $softmax(weights, weights, keys);
    for (ptrdiff_t c = 0; c < value_size; c++) y[c] = 0.0f;
    for (ptrdiff_t i = 0; i < keys; i++) {
        const float weight = weights[i];
        if (present && present[i] <= 0.0f) continue;
        for (ptrdiff_t c = 0; c < value_size; c++) y[c] += weight * v[i * heads * value_size + c];
    }
}

/* This gives a forbidden choice a score below that of any other. */
static inline float $restrict(bool allowed, float score) { return allowed ? $max(score, -1e38f) : -3e38f; }

static inline bool $allows_any(const float *scores, ptrdiff_t n) { return scores[$arg_max(scores, n)] > -2e38f; }

/* This is SplitMix64, cut to a number above 0 and below 1. */
static inline float $uniform(uint64_t *rng) {
    uint64_t z = *rng += 0x9e3779b97f4a7c15u;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9u;
    z = (z ^ (z >> 27)) * 0x94d049bb133111ebu;
    return (float)((int32_t)(z >> 40) | 1) * (1.0f / 16777216);
}

/* This is the Box-Muller transform. */
static inline float $normal(uint64_t *rng) {
    const float radius = $sqrt(-2.0f * $log($uniform(rng)));
    return radius * $sine($uniform(rng));
}

/* If rounding leaves something over, the last possible choice gets it. */
static inline ptrdiff_t $draw(const float *chances, ptrdiff_t n, uint64_t *rng) {
    float left = $uniform(rng);
    ptrdiff_t choice = 0;
    for (ptrdiff_t i = 0; i < n && left >= 0.0f; left -= chances[i++])
        if (chances[i] > 0.0f) choice = i;
    return choice;
}

static inline double $clamp_double(double x, double low, double high) { return x < low ? low : x > high ? high : x; }

/* A tie goes to the even number. */
static inline double $round(double x) {
    const double size = x < 0.0 ? -x : x;
    if (size >= 4503599627370496.0) return x;
    int64_t n = (int64_t)size;
    const double rest = size - (double)n;
    if (rest > 0.5 || (rest >= 0.5 && (n & 1))) n++;
    return (double)(x < 0.0 ? -n : n);
}
