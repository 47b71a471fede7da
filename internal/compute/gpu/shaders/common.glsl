// Every kernel takes its arguments as push constants, in the order in which its
// caller in Go lists them. A buffer is an address.
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_control_flow_attributes : require

layout(buffer_reference, std430, buffer_reference_align = 4) buffer Floats { float at[]; };
layout(buffer_reference, std430, buffer_reference_align = 4) buffer Words { uint at[]; };

// A call with many workgroups has them in several rows, and may have some to spare.
uint group() { return gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x; }
uint thread() { return gl_LocalInvocationID.x; }
#define ELEMENT (group() * gl_WorkGroupSize.x + thread())

// Drivers may assume that no float is NaN or infinite, so these go by the bits.
#define NAN uintBitsToFloat(0x7fc00000u)
#define INFINITY uintBitsToFloat(0x7f800000u)
bool isNaN(float x) { return (floatBitsToUint(x) & 0x7fffffffu) > 0x7f800000u; }
bool isFinite(float x) { return (floatBitsToUint(x) & 0x7fffffffu) < 0x7f800000u; }
bool atMost(float a, float b) { return !isNaN(a) && !isNaN(b) && a <= b; }

// Unlike GLSL's own functions, these pass a NaN on, so that a learner notices it.
float smaller(float a, float b) { return isNaN(a) ? a : isNaN(b) ? b : min(a, b); }
float larger(float a, float b) { return isNaN(a) ? a : isNaN(b) ? b : max(a, b); }
float exponential(float x) { return isNaN(x) ? x : x < -87.3 ? 0.0 : x > 88.72 ? INFINITY : exp(x); }
float logarithm(float x) { return isNaN(x) || x < 0.0 ? NAN : x == 0.0 ? -INFINITY : isFinite(x) ? log(x) : x; }
float root(float x) { return isNaN(x) || x < 0.0 ? NAN : isFinite(x) ? sqrt(x) : x; }

// GLSL's tanh may overflow, and loses digits near 0, where this takes a continued fraction.
float hyperbolicTangent(float x) {
    float s = x * x;
    float near = x * (945.0 + s * (105.0 + s)) / (945.0 + s * (420.0 + 15.0 * s));
    float far = sign(x) * (1.0 - 2.0 / (exp(2.0 * min(abs(x), 20.0)) + 1.0));
    return isNaN(x) ? x : abs(x) < 0.75 ? near : far;
}

// The values of kernel.Activation.
const uint IDENTITY = 0, RELU = 1, TANH = 2;

float activate(float x, uint activation) {
    if (activation == RELU) return larger(x, 0.0);
    if (activation == TANH) return hyperbolicTangent(x);
    return x;
}

// timesSlope is dy·f'(x), given y = f(x).
float timesSlope(float dy, float y, uint activation) {
    if (activation == RELU) return atMost(y, 0.0) ? 0.0 : dy;
    precise float slope = (1.0 - y) * (1.0 + y); // 1 - y² would lose its digits near ±1
    return activation == TANH ? dy * slope : dy;
}
