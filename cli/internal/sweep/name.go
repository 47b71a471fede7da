package sweep

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"strings"
)

var (
	plainEnv   = regexp.MustCompile(`^\w[\w-]*$`)
	plainValue = regexp.MustCompile(`^[a-z\d_.]+=([a-z\d.+-][a-z\d_.+-]*|\[\d+(, \d+)*\])$`)
	unsafeText = regexp.MustCompile(`[^\w.=+-]+`)
)

// stem returns the name of a variant's folders, up to the seed. It depends on
// nothing else in the sweep, so it stays as the sweep grows. Where the name
// cannot spell the variant out, a hash keeps it apart from others.
func stem(algo, env string, point []choice) string {
	return spellStem(algo, Portable(env), point, func(c choice) (shown, hashed string) { return Shown(algo, c.key, c.value), Portable(c.value) })
}

// stemIn is stem, unless a run in out has the name that earlier releases gave it, which withheld nothing.
func stemIn(out, algo, env string, point []choice) string {
	name, older := stem(algo, env, point), spellStem(algo, env, point, func(c choice) (shown, hashed string) { return c.value, c.value })
	if older != name {
		if begun, _ := fs.Glob(os.DirFS(out), older+"-seed*"); len(begun) > 0 {
			return older
		}
	}
	return name
}

func spellStem(algo, env string, point []choice, spell func(choice) (shown, hashed string)) string {
	const longest = 150
	name := algo + "-" + env[strings.LastIndex(env, ":")+1:]
	exact, whole := plainEnv.MatchString(env), fmt.Sprintf("%s %q", algo, env)
	for _, c := range point {
		shown, hashed := spell(c)
		name += "-" + c.key + "=" + strings.NewReplacer(", ", "x", "[", "", "]", "").Replace(shown)
		exact = exact && shown == c.value && plainValue.MatchString(c.key+"="+c.value) && (strings.HasPrefix(c.key, "net_arch") || c.value[0] != '[')
		whole += fmt.Sprintf(" %q %q", c.key, hashed)
	}
	if name = unsafeText.ReplaceAllString(name, "_"); exact && len(name) <= longest {
		return name
	}
	return fmt.Sprintf("%.*s-%.4x", longest, name, sha256.Sum256([]byte(whole)))
}
