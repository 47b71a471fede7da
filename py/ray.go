package py

import (
	_ "embed"
	"encoding/json"
	"fmt"
)

//go:embed gymbridge/_ray.py
var raySource string

// RayDriver is like [Worker], for the program that carries a sweep to Ray.
func RayDriver() (args []string, line []byte) {
	args, _ = Worker()
	args[len(args)-1] = "gymbridge-ray"
	boot, _ := files.ReadFile("gymbridge/_boot.py")
	literal, _ := json.Marshal([]string{string(boot), raySource}) // also a Python list
	// Without the working directory on the path, a user's ray.py or queue.py does no harm.
	return args, fmt.Appendf(nil, "b, r = %s; sys.path[:] = filter(None, sys.path); boot = {'__name__': 'boot'}; exec(b, boot); "+
		"exec(compile(r, '<gymbridge>/_ray.py', 'exec')); print('gymbridge: ready'); main(*boot['take_channel']())\n", literal)
}
