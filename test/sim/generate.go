package sim

import (
	"maps"
	"slices"
	"time"

	"pgregory.net/rapid"
)

// Theme narrows histories to one area, so that its rare meetings come often.
// A word that is listed twice is drawn twice as often.
type Theme struct {
	Name string
	// first is the verb that a history starts with.
	first string
	// second, if set, follows it at once.
	second          string
	verbs, settings words
	// base are settings that the first step starts with.
	base words
	// admitted says that most of the histories run under an admission policy.
	admitted bool
	// firstArgs replaces, for some verbs, the values of the first argument.
	firstArgs map[string]words
}

const (
	faultVerbs   = " crash fail lag cut "
	rolloutKeys  = " image image image image replicas replicas partition unavailable surge surge args "
	mostSteps    = 14
	mostSettings = 7
	// One set in about so many starts with 50 replicas. Such a history takes far longer than the others.
	largeSetOdds = 50
)

// Themes cover every verb and setting.
var Themes = []Theme{
	{
		Name: "rollouts", first: "set",
		verbs: oneOf("set set set set set set" + faultVerbs + faultVerbs +
			"crash-pod fail-probe delete-pod evict-pod garble-pod slow-node add-node node-down"),
		settings: oneOf(rolloutKeys + `image grace grace type paused minReady pullFirst label restart checksum cpu
			proxy proxy sidecar launch noDrain deadline autoRollback partitionRollback`),
	},
	{
		Name: "hooks and claims", first: "set",
		verbs: oneOf("set set set set set set" + faultVerbs + `hook-delay hook-delay mute-hooks
			mark-pod name-pod delete-pod evict-pod stray-pod fail-probe delete-claim orphan-set`),
		settings: oneOf(rolloutKeys + `preUpdate preDelete preNormal preUpdate preDelete
			claim claim retention retention reuse replaceHeld scaleUnavailable minReady type paused grace`),
	},
	{
		Name: "admission and resizes", first: "set", base: oneOf("cpu=100m"), admitted: true,
		verbs: oneOf("set set set set set set set set fail" + faultVerbs +
			"crash-pod fail-probe garble-pod add-node daemon-down"),
		settings: oneOf(rolloutKeys + `cpu cpu cpu cpu resizePolicy mesh mesh sidecar proxy checksum label
			grace type type paused preUpdate noDrain launch`),
	},
	{
		Name: "pull jobs", first: "job",
		verbs: oneOf("job job job job list list" + faultVerbs + faultVerbs + `drop-job drop-list secret
			add-node remove-node move-node node-down daemon-down slow-pulls remove-images
			start-node start-node limit-registry limit-registry`),
	},
	{
		Name: "everything", first: "set", admitted: true,
		verbs:    append(oneOf("set set set set set set set set job"+faultVerbs), slices.Sorted(maps.Keys(verbs))...),
		settings: append(oneOf(rolloutKeys), slices.Sorted(maps.Keys(setSettings))...),
	},
	{
		Name: "built-in kinds", first: "workload", base: oneOf("cpu=100m"), admitted: true,
		verbs: oneOf("edit edit edit edit edit edit edit edit revert revert" + faultVerbs + faultVerbs + `replace
			pause resume take-pause resume policies slow-manager workload drop-workload drop-states
			crash-pod fail-probe delete-pod evict-pod garble-pod slow-node add-node remove-node node-down daemon-down`),
		settings: append(
			oneOf("image image image image image image replicas replicas unavailable unavailable grace cpu note"),
			slices.Sorted(maps.Keys(workloadSettings))...,
		),
		firstArgs: map[string]words{
			"lag": watchedForWorkloads, "cut": watchedForWorkloads,
			// A ReplicaSet whose pods are taken from it makes new ones without end.
			"admission": slices.DeleteFunc(slices.Clone(policies), func(p string) bool { return p == "disown:create" }),
		},
	},
	{
		Name: "configuration of sets", first: "set", second: "use",
		verbs: oneOf("set set set" + configurationVerbs + "hook-delay"),
		settings: oneOf(rolloutKeys + `grace type paused minReady label proxy launch
			preUpdate preDelete claim noDrain`),
		firstArgs: map[string]words{"lag": watchedForConfiguration, "cut": watchedForConfiguration},
	},
	{
		Name: "configuration of workloads", first: "workload", second: "use",
		verbs:     oneOf("edit edit edit revert" + configurationVerbs + "pause resume slow-manager drop-states"),
		settings:  oneOf("image image replicas unavailable unavailable grace paused minReady note args label proxy"),
		firstArgs: map[string]words{"lag": watchedForConfiguration, "cut": watchedForConfiguration},
	},
	{
		Name: "steps of sets", first: "set", second: "take-steps",
		verbs: oneOf("set set set set set set" + canaryVerbs + "hook-delay mark-pod"),
		settings: oneOf(rolloutKeys + `image image image image replicas grace type paused minReady label
			preUpdate preDelete claim deadline autoRollback`),
		firstArgs: map[string]words{"lag": watchedForSteps, "cut": watchedForSteps},
	},
	{
		Name: "steps of workloads", first: "workload", second: "take-steps",
		verbs: oneOf("edit edit edit edit edit edit revert" + canaryVerbs + "pause resume slow-manager add-node"),
		settings: oneOf(`image image image image image image replicas replicas unavailable grace paused minReady
			args label deadline`),
		firstArgs: map[string]words{"lag": watchedForSteps, "cut": watchedForSteps},
	},
}

const canaryVerbs = faultVerbs + `decide decide decide decide policy drop-policy name-policy prometheus drop-states
	edit-states use config config crash-pod fail-probe delete-pod `

var watchedForSteps = oneOf("rolloutstates pods rolloutpolicies clonesets deployments replicasets controllerrevisions")

// configurationVerbs have no slow node, whose kubelet may renew a volume too late. That is a documented limit.
const configurationVerbs = faultVerbs + `config config config config config config config-unused use follow restart-pod
	crash-pod fail-probe delete-pod garble-pod daemon-down `

var watchedForConfiguration = oneOf("configmaps pods clonesets rolloutstates configmaps controllerrevisions nodeimages")

var watchedForWorkloads = oneOf(`pods deployments replicasets controllerrevisions rolloutstates statefulsets daemonsets
	pods nodeimages imagepulljobs nodes`)

var pauses = []time.Duration{
	0, 2 * time.Second, 30 * time.Millisecond, 5 * time.Millisecond, 100 * time.Millisecond, 400 * time.Millisecond,
	time.Second, 1300 * time.Millisecond, 6 * time.Second, 25 * time.Second,
}

// steps generates a step with one of the named verbs. A step that edits a set has at most maxSettings settings.
func (theme Theme) steps(names words, maxSettings int) *rapid.Generator[Step] {
	jobKeys := append(oneOf("login on parallelism"), slices.Sorted(maps.Keys(jobSettings))...)
	return rapid.Custom(func(t *rapid.T) Step {
		s := Step{Verb: pick(t, names), After: pick(t, pauses)}
		s.Args = theme.arguments(t, s.Verb)
		switch s.Verb {
		case "set":
			s.Args = append(s.Args, pairs(t, setSettings, theme.settings, maxSettings)...)
		case "workload", "edit", "replace":
			s.Args = append(s.Args, pairs(t, workloadSettings, theme.settings, maxSettings)...)
		case "job", "list":
			s.Args = append(s.Args, pairs(t, jobSettings, jobKeys, 4)...)
		}
		return s
	})
}

func (theme Theme) arguments(t *rapid.T, verb string) (args words) {
	for i, values := range verbNamed(verb).args {
		if own, found := theme.firstArgs[verb]; found && i == 0 {
			values = own
		}
		args = append(args, pick(t, values))
	}
	return args
}

// Histories generates and shrinks the theme's histories.
func (theme Theme) Histories() *rapid.Generator[History] {
	first := theme.steps(words{theme.first}, mostSettings)
	rest := rapid.SliceOfN(theme.steps(theme.verbs, 3), 0, mostSteps/2)
	return rapid.Custom(func(t *rapid.T) History {
		var steps []Step
		if theme.admitted && rapid.IntRange(0, 2).Draw(t, "admission") > 0 {
			steps = append(steps, Step{Verb: "admission", Args: theme.arguments(t, "admission")})
		}
		opening := first.Draw(t, "first")
		opening.Args = slices.Insert(opening.Args, 1, theme.base...)
		// Rapid favours the ends of a range, so the remainder evens the odds.
		if opening.Verb == "set" && rapid.IntRange(0, 1<<20).Draw(t, "size")%largeSetOdds == largeSetOdds-1 {
			opening.Args = append(opening.Args, "replicas=50")
		}
		steps = append(steps, opening)
		if theme.second != "" {
			steps = append(steps, Step{Verb: theme.second, Args: theme.arguments(t, theme.second)})
		}
		// Three short lists average more steps than one long one, and still shrink to none.
		for range 3 {
			steps = append(steps, rest.Draw(t, "steps")...)
		}
		return History{Steps: steps, Seed: rapid.Uint64Range(0, 999).Draw(t, "seed")}
	})
}

func pick[S ~[]T, T any](t *rapid.T, values S) T { return rapid.SampledFrom(values).Draw(t, "") }

func pairs[T any](t *rapid.T, settings map[string]setting[T], keys words, most int) words {
	return rapid.SliceOfN(rapid.Custom(func(t *rapid.T) string {
		key := pick(t, keys)
		return key + "=" + pick(t, settings[key].values)
	}), 1, most).Draw(t, "settings")
}
