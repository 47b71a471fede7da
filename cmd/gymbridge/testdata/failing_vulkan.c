// A libvulkan.so.1 that passes every call on to the real one, but fails one
// function with the VkResult $FAIL_WITH once it has been called $FAIL_AFTER times.
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

typedef int (*function)(void *, void *, void *, void *);

static function real;
static int calls;

static int failing(void *a, void *b, void *c, void *d) {
	return ++calls > atoi(getenv("FAIL_AFTER")) ? atoi(getenv("FAIL_WITH")) : real(a, b, c, d);
}

void *vkGetInstanceProcAddr(void *instance, const char *name) {
	void *(*lookup)(void *, const char *) = dlsym(dlopen(REAL, RTLD_NOW), "vkGetInstanceProcAddr");
	if (strcmp(name, getenv("FAIL_IN")) != 0) {
		return lookup(instance, name);
	}
	real = (function)lookup(instance, name);
	return failing;
}
