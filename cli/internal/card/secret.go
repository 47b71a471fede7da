package card

import (
	"regexp"
	"strings"
)

var (
	// word splits snake_case, camelCase and APIKey alike.
	word = regexp.MustCompile(`[A-Z][a-z]+|[a-z]+|[A-Z]+`)
	hump = regexp.MustCompile(`([A-Z])([A-Z][a-z])`)

	// These match a name's words, in lower case with a space before and after each.
	surelySecret = regexp.MustCompile(`pass ?(w(or)?d|phrase|code)|secret|credential|authoriz|(api|access|private|auth|license|ssh|wandb) ?(key|token)`)
	maybeSecret  = regexp.MustCompile(`tokens? | (keys?|pass|pwd?|pin|creds?|o?auth|bearer|jwt|cookies?|host|hostname) `)
	quantity     = regexp.MustCompile(` (n|num|max|min|count|size|dim|len|length|prob|reward|bonus|penalty|pos|position|colou?r) `)
	question     = regexp.MustCompile(`^ (is|has|use|with|needs?|requires?) `)
)

// isSecret reports whether a name marks its value as private. Envs have keys and
// tokens of their own, so num_keys and has_key=true are not.
func isSecret(name string, value any) bool {
	words := strings.ToLower(" " + strings.Join(word.FindAllString(hump.ReplaceAllString(name, "$1 $2"), -1), " ") + " ")
	if _, isBool := value.(bool); isBool && question.MatchString(words) {
		return false
	}
	return surelySecret.MatchString(words) || maybeSecret.MatchString(words) && !quantity.MatchString(words)
}
