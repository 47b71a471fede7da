#!/bin/sh
# Compiles shaders/ to spirv/, with Debian's glslang-tools. The result is committed, so a build needs only Go.
set -eu
rm -f spirv/*
for source in shaders/*.comp; do
	glslangValidator --quiet --target-env vulkan1.2 -g0 -o "spirv/$(basename "$source" .comp).spv" "$source"
done
sha256sum shaders/* >spirv/sources.sum
