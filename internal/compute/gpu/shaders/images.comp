#version 460
#extension GL_EXT_buffer_reference_uvec2 : require
#extension GL_GOOGLE_include_directive : require
#include "common.glsl"

// Computes each element of images of planes × height × width × depth. images.go describes the operations.
layout(local_size_x = 256) in;
layout(push_constant) uniform Arguments {
    Floats dst, x, y;
    uint op, count, planes, height, width, depth;
    uint windowHeight, windowWidth, stride, activation;
    int border;
};

const uint PAD = 0, FOLD = 1, FRAMES = 2;

void main() {
    uint i = ELEMENT;
    if (i >= count) return;
    uint channel = i % depth, col = i / depth % width, row = i / depth / width % height;
    uint plane = i / (depth * width * height), image = plane / planes; // the plane counts those of all the images

    if (op == PAD) {
        uint xHeight = height - 2 * border, xWidth = width - 2 * border, xRow = row - border, xCol = col - border;
        dst.at[i] = xRow < xHeight && xCol < xWidth ? x.at[((plane * xHeight + xRow) * xWidth + xCol) * depth + channel] : 0.0;
    } else if (op == FRAMES) {
        uint frame = planes > 1 ? plane : image * depth + channel;
        uint pixel = planes > 1 ? (row * width + col) * depth + channel : row * width + col;
        Words addresses = Words(x), bytes = Words(uvec2(addresses.at[2 * frame], addresses.at[2 * frame + 1]));
        dst.at[i] = float(bytes.at[pixel / 4] >> 8 * (pixel % 4) & 255) / 255.0;
    } else {
        uint down = (height - windowHeight) / stride + 1, across = (width - windowWidth) / stride + 1;
        uint size = planes * windowHeight * windowWidth * depth;
        float sum = 0.0;
        for (uint v = row % stride; v < windowHeight && v <= row; v += stride) {
            for (uint u = col % stride; u < windowWidth && u <= col; u += stride) {
                uint top = (row - v) / stride, left = (col - u) / stride;
                uint element = ((plane % planes * windowHeight + v) * windowWidth + u) * depth + channel;
                if (top < down && left < across) sum += x.at[((image * down + top) * across + left) * size + element];
            }
        }
        dst.at[i] = activation == IDENTITY ? sum : timesSlope(sum, y.at[i], activation);
    }
}
