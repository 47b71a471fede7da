package study

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

const (
	monitorStart = `#{"t_start": 100.5, "env_id": "CartPole-v1"}`
	cleanMonitor = monitorStart + "\nr,l,t\r\n10.0,10,1.0\r\n30.0,30,3.0\r\n"
)

func TestMonitorsOfAFolderAreOneRun(t *testing.T) {
	t.Chdir(t.TempDir())
	save(t, "ppo/0.monitor.csv", cleanMonitor)
	save(t, "ppo/1.monitor.csv", strings.Replace(monitorStart, "100.5", "102", 1)+"\nr,l,t\n20,20,0.5\n")
	save(t, "ppo/2.monitor.csv", monitorStart+"\nr,l,t\n")
	save(t, "ppo/eval.monitor.csv", cleanMonitor)
	run := expect(t, "SB3 ppo 1 60 20.0", "holds evaluation episodes", "has no episodes").Envs[0].Groups[0].Runs[0]
	if want := "[{10 1 10 1} {30 2 20 1} {60 3 30 1}]"; fmt.Sprint(run.log.Training.Returns) != want {
		t.Errorf("got %v, want %v", run.log.Training.Returns, want)
	}
}

func TestMonitorFoldersGroupByName(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, dir := range strings.Fields(`zoo/sac/CartPole-v1_1 zoo/sac/CartPole-v1_2 a/ppo/0 a/ppo/1 a/ppo/2 b/ppo-seed3 td3 td4
		lr_1e-3 lr_1e-4 lr_0.1 lr_0.2 n_64_seed1 n_64_seed2 n_32_seed1 dqn/seed_1/logs dqn/seed_2/logs a2c-run1 a2c-run2`) {
		save(t, dir+"/monitor.csv", cleanMonitor)
	}
	expect(t, "SB3 sac 2 ", "SB3 a/ppo 3 ", "SB3 b/ppo 1 ", "SB3 td3 1 ", "SB3 lr_1e-3 1 ", "SB3 lr_0.1 1 ",
		"SB3 n_64 2 ", "SB3 n_32 1 ", "SB3 logs 2 ", "SB3 a2c 2 ", "Took 3 folders for seeds of SB3 a/ppo")
}

func TestANumberThatIsASettingPartsMonitorFolders(t *testing.T) {
	for dirs, groups := range map[string]int{
		"batch_64 batch_128": 2, "ppo_batch-64 ppo_batch-128": 2, "batch_size/64 batch_size/128": 2, "ppo_64 ppo_128": 2, "n_steps_5 n_steps_6": 2,
		"layers_1 layers_2 layers_3": 3, "wind_5 wind_20": 2, "seed1/batch_64 seed2/batch_64 seed1/batch_32": 2, "batch_64/0 batch_64/1 batch_128/0 batch_128/1": 2,
		"batch_64_1 batch_64_2 batch_128_1 batch_128_2": 2, "PPO_1 PPO_3": 1, "ppo/42 ppo/1234": 1, "mine_0 mine_1": 1, "exp-41 exp-42 exp-43": 1, "batch_run1 batch_run7": 1,
	} {
		t.Chdir(t.TempDir())
		for dir := range strings.FieldsSeq(dirs) {
			save(t, dir+"/monitor.csv", cleanMonitor)
		}
		if got := expect(t).Envs[0].Groups; len(got) != groups {
			t.Errorf("%s make %d groups, want %d", dirs, len(got), groups)
		}
	}
}

func TestMonitorAsPeopleSaveIt(t *testing.T) {
	t.Chdir(t.TempDir())
	for name, text := range map[string]string{
		"BOM":          "\ufeff" + cleanMonitor,
		"UTF-16":       must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(cleanMonitor)),
		"CR":           strings.NewReplacer("\r\n", "\r", "\n", "\r").Replace(cleanMonitor),
		"no line end":  strings.TrimSpace(cleanMonitor),
		"torn":         cleanMonitor + "50.0,5",
		"blank rows":   strings.ReplaceAll(cleanMonitor, "\r\n", "\r\r\n,,\n"),
		"info columns": monitorStart + "\n,T, L ,R,note\n0,1,10,1e1,\"a,\nb\"\n1,3, 30.0 ,+30,\n",
		"spreadsheet":  `"#{""t_start"": 100.5"," ""env_id"": ""CartPole-v1""}",` + "\nr,l,t\n10,10,1\n30,30,3\n",
		"two sittings": monitorStart + "\nr,l,t\n10,10,2.5\n30,30,0.5\n",
	} {
		t.Run(name, func(t *testing.T) {
			save(t, "ppo/monitor.csv", text)
			if run := expect(t, "CartPole-v1: training", "SB3 ppo 1 40 20.0").Envs[0].Groups[0].Runs[0]; run.Seconds != 3 {
				t.Errorf("lasted %v seconds", run.Seconds)
			}
		})
	}
	save(t, "ppo/monitor.csv", strings.Replace(cleanMonitor, "CartPole-v1", "None", 1))
	expect(t, "unknown env: training", "name no env")
}

func TestMonitorFaultsAreNamed(t *testing.T) {
	t.Chdir(t.TempDir())
	for want, text := range map[string]string{
		"must be comma-separated":      monitorStart + "\nr;l;t\n10,5;10;1\n",
		`line 5: r is "1,200.5"`:       cleanMonitor + "\"1,200.5\",5,4\n",
		"line 5: it has 4 cells":       cleanMonitor + "1,200.5,5,4\n",
		`line 5: r is "nan"`:           cleanMonitor + "nan,5,4\n",
		"episode 3 has the length 1.2": cleanMonitor + "5,1.200,4\n",
		"frame_skip is 0":              strings.Replace(cleanMonitor, "}", `, "frame_skip": 0}`, 1),
		"must start with a line like":  strings.Replace(cleanMonitor, "}", "", 1),
	} {
		save(t, "monitor.csv", text)
		if _, err := Compare(t.Context(), CompareConfig{Dirs: []string{"monitor.csv"}}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// The episode is one that Stable-Baselines3 2.9 logged for 959 steps of make_atari_env.
// The no-ops of its reset are in the length too.
func TestAtariMonitorsCountSteps(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, c := range []struct {
		header      string
		flag, steps int // no steps for a refusal
	}{
		{`"PongNoFrameskip-v4"`, 4, 962},
		{`"PongNoFrameskip-v4"`, 0, 0},
		{`"ALE/Pong-v5"`, 0, 0},
		{`"ALE/Pong-v5"`, 1, 3847},
		{`"ALE/Pong-v5", "frame_skip": 1`, 0, 3847},
		{`"MyPong-v0"`, 0, 3847},
		{`"MyPong-v0"`, 4, 0},
		{`"MyPong-v0", "frame_skip": 2`, 0, 1924},
	} {
		save(t, "dqn/0.monitor.csv", `#{"t_start": 1.5, "env_id": `+c.header+"}\nr,l,t\r\n-20.0,3847,1.115009\r\n")
		report, err := Compare(t.Context(), CompareConfig{Dirs: []string{"."}, FrameSkip: c.flag})
		if err != nil && (c.steps > 0 || !strings.Contains(err.Error(), "--frame-skip")) || err == nil && report.Envs[0].Groups[0].Steps != c.steps {
			t.Errorf("%+v gave %+v, %v", c, report, err)
		}
	}
}
