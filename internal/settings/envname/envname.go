// Package envname reads the name of an env or a wrapper, which is a registered
// id, module:Name or file.py:Name.
package envname

import (
	"regexp"
	"slices"
	"strings"
)

// pettingZoo matches a factory in the style of PettingZoo, whose module names the game.
var pettingZoo = regexp.MustCompile(`(\w+_v\d+):(env|parallel_env|raw_env)$`)

// Short returns the name without its module or file, which may move. That of mpe2.simple_spread_v4:parallel_env is simple_spread_v4.
func Short(name string) string {
	if match := pettingZoo.FindStringSubmatch(name); match != nil {
		return match[1]
	}
	return name[strings.LastIndex(name, ":")+1:]
}

var pickled = regexp.MustCompile(`^env_[0-9a-f]{12}\.py$`)

// IsPickled reports whether file is one in which Python's gymbridge.train keeps an env or a wrapper.
func IsPickled(file string) bool { return pickled.MatchString(file) }

// oldGames have ids outside ale-py's namespace too, such as Pong-v4 and
// PongNoFrameskip-v4. Later games have none.
var oldGames = strings.Fields(`
	Adventure AirRaid Alien Amidar Assault Asterix Asteroids Atlantis BankHeist BattleZone BeamRider Berzerk Bowling
	Boxing Breakout Carnival Centipede ChopperCommand CrazyClimber Defender DemonAttack DoubleDunk ElevatorAction
	Enduro FishingDerby Freeway Frostbite Gopher Gravitar Hero IceHockey Jamesbond JourneyEscape Kangaroo Krull
	KungFuMaster MontezumaRevenge MsPacman NameThisGame Phoenix Pitfall Pong Pooyan PrivateEye Qbert Riverraid
	RoadRunner Robotank Seaquest Skiing Solaris SpaceInvaders StarGunner Tennis TimePilot Tutankham UpNDown Venture
	VideoPinball WizardOfWor YarsRevenge Zaxxon`)

var versionSuffix = regexp.MustCompile(`-v\d+$`)

// IsAtari reports whether env is an Atari game. It goes by the name, since
// a preset is chosen before any env is opened.
func IsAtari(env string) bool {
	name := versionSuffix.ReplaceAllString(strings.TrimPrefix(env, "ale_py:"), "")
	return strings.HasPrefix(name, "ALE/") || slices.Contains(oldGames, strings.TrimSuffix(name, "NoFrameskip"))
}
