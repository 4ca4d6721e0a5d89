package rollout

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-project/berth/internal/pod/podconfig"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
)

// Configuration is the state of the ConfigMaps and Secrets that a workload follows. It is nil if the workload follows
// none, and its exported methods allow for that. It does not change once it is made.
type Configuration struct {
	record podconfig.Record
	// template is the spec's.
	template *corev1.PodTemplateSpec
	// uses has those of the spec's template and of the pods' revisions, without the ignored objects.
	uses     map[*corev1.PodTemplateSpec][]podconfig.Use
	readings map[podconfig.Object]podconfig.Reading
	settle   time.Duration
	now      time.Time
	problem  string
	// isPreview says that nothing is read, and nothing waited for.
	isPreview bool
}

// ConfigInput is what a kind knows of a workload's configuration.
type ConfigInput struct {
	Namespace string
	// Template is the spec's. It counts even while it has no revision.
	Template *corev1.PodTemplateSpec
	Stored   *berthv1alpha1.ConfigurationStatus
	// Read is nil in a preview. The stored record then stands.
	Read podconfig.Reader
}

// SurveyConfiguration returns the value for w.Configuration, which Classify needs for the same pods.
func (w Workload) SurveyConfiguration(input ConfigInput, active []*corev1.Pod) *Configuration {
	if !w.Options.FollowConfig {
		return nil
	}
	c := &Configuration{
		record:   podconfig.RecordIn(input.Stored, w.Now),
		template: input.Template,
		uses:     map[*corev1.PodTemplateSpec][]podconfig.Use{},
		readings: map[podconfig.Object]podconfig.Reading{},
		settle:   w.Options.ConfigSettle,
		now:      w.Now,

		isPreview: input.Read == nil,
	}
	survey := podconfig.Survey{Namespace: input.Namespace, Ignored: w.Options.IgnoreConfig, Now: w.Now}
	sources := sets.New[podconfig.Source]()
	for _, template := range w.templatesOf(input.Template, active) {
		uses := podconfig.UsesOf(&template.Spec)
		survey.Uses = append(survey.Uses, uses...)
		isIgnored := func(use podconfig.Use) bool { return survey.Ignored.Has(use.Object) }
		c.uses[template] = slices.DeleteFunc(uses, isIgnored)
	}
	for _, use := range survey.Uses {
		sources.Insert(use.Source)
	}
	if sources.Len() > podconfig.MostSources {
		c.uses = nil
		c.problem = fmt.Sprintf("the pods use %d keys and objects, and Berth follows at most %d",
			sources.Len(), podconfig.MostSources)
		return c
	}

	c.readAll(input.Read)
	survey.Read = func(object podconfig.Object) podconfig.Reading { return c.readings[object] }
	survey.EarliestRead = w.Now
	for _, pod := range active {
		if created := pod.CreationTimestamp.Time; created.Before(survey.EarliestRead) {
			survey.EarliestRead = created
		}
	}
	c.record = c.record.After(survey)
	c.problem = c.findProblem(survey.Uses)
	return c
}

// templatesOf returns the spec's template, its revision's, and those of the pods.
func (w *Workload) templatesOf(own *corev1.PodTemplateSpec, pods []*corev1.Pod) []*corev1.PodTemplateSpec {
	templates := []*corev1.PodTemplateSpec{own}
	if hasTemplate(w.Revisions.Template) {
		templates = append(templates, w.Revisions.Template.Template)
	}
	for _, pod := range pods {
		if r := w.revisionOf(pod); hasTemplate(r) && !slices.Contains(templates, r.Template) {
			templates = append(templates, r.Template)
		}
	}
	return templates
}

// readAll reads each object once, so that the whole plan sees one content.
func (c *Configuration) readAll(read podconfig.Reader) {
	for _, uses := range c.uses {
		for _, use := range uses {
			if _, done := c.readings[use.Object]; done {
				continue
			}
			c.readings[use.Object] = podconfig.Reading{}
			if read != nil {
				c.readings[use.Object] = read(use.Object)
			}
		}
	}
}

// findProblem names the least of the objects that cannot be read, or are missing.
func (c *Configuration) findProblem(uses []podconfig.Use) string {
	var problems []string
	for _, use := range uses {
		if refusal := c.readings[use.Object].Refusal; refusal != "" {
			problems = append(problems, fmt.Sprintf("%s is not followed: %s", use.Object, refusal))
		}
		if missing := c.missing(use); missing != "" {
			problems = append(problems, missing+" does not exist, so no pod that needs it is restarted")
		}
	}
	if len(problems) == 0 {
		return ""
	}
	return slices.Min(problems)
}

// missing names what the container would fail to start without, or "".
func (c *Configuration) missing(use podconfig.Use) string {
	reading := c.readings[use.Object]
	switch {
	case !reading.Known, use.Optional, reading.Content.Has(use.Key):
		return ""
	case reading.Content.Exists:
		return fmt.Sprintf("the key %s of %s", use.Key, use.Object)
	default:
		return use.Object.String()
	}
}

// Objects returns those to watch, in order.
func (c *Configuration) Objects() []podconfig.Object {
	if c == nil {
		return nil
	}
	return slices.SortedFunc(maps.Keys(c.readings), func(a, b podconfig.Object) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name))
	})
}

// Status returns what the workload is to store.
func (c *Configuration) Status(active Pods) *berthv1alpha1.ConfigurationStatus {
	if c == nil {
		return nil
	}
	return c.record.Status(active.Count(func(pod *Pod) bool { return pod.StaleBy != podconfig.Object{} }))
}

// Digest tells apart the contents that the spec's template would read. It is empty if that uses none.
func (c *Configuration) Digest() string {
	if c == nil {
		return ""
	}
	digests := sets.New[string]()
	for _, use := range c.uses[c.template] {
		if timeline := c.timelineOf(use); len(timeline) > 0 {
			digests.Insert(timeline[len(timeline)-1].Digest)
		}
	}
	if digests.Len() == 0 {
		return ""
	}
	return fmt.Sprintf("%.8x", sha256.Sum256([]byte(strings.Join(sets.List(digests), " "))))
}

// Problem is the message of berthv1alpha1.ConditionConfigurationUnavailable, or "".
func (c *Configuration) Problem() string {
	if c == nil {
		return ""
	}
	return c.problem
}

// WaitBefore says why no container of the template should start now, or returns nil. After an edit it waits for more to
// come, unless it is in a hurry.
func (c *Configuration) WaitBefore(template *corev1.PodTemplateSpec, hurry bool) *Wait {
	if c == nil || c.isPreview {
		return nil
	}
	for _, use := range c.uses[template] {
		if reading := c.readings[use.Object]; !reading.Known && reading.Refusal == "" {
			return &Wait{Reason: WaitForConfiguration, Message: "the first read of " + use.Object.String()}
		}
		if missing := c.missing(use); missing != "" {
			return &Wait{Reason: WaitForConfiguration, Message: missing + " to exist"}
		}
	}

	delay := c.settle
	if hurry {
		delay = podconfig.KubeletLag
	}
	object, changedAt := c.lastChange(template)
	if until := changedAt.Add(delay); c.now.Before(until) {
		message := "the edits of " + object.String() + " to end"
		return &Wait{Reason: WaitForConfiguration, Message: message, Until: until, KeepsHook: true}
	}
	return nil
}

// IsMissingFor reports whether an object without which the template's pods cannot start is known to be gone.
func (c *Configuration) IsMissingFor(template *corev1.PodTemplateSpec) bool {
	isMissing := func(use podconfig.Use) bool { return c.missing(use) != "" }
	return c != nil && !c.isPreview && slices.ContainsFunc(c.uses[template], isMissing)
}

// lastChange returns the zero time if nothing that the template uses has changed.
func (c *Configuration) lastChange(template *corev1.PodTemplateSpec) (object podconfig.Object, at time.Time) {
	for _, use := range c.uses[template] {
		if changedAt := c.timelineOf(use).ChangedAt(); changedAt.After(at) {
			object, at = use.Object, changedAt
		}
	}
	return object, at
}

func (c *Configuration) timelineOf(use podconfig.Use) podconfig.Timeline {
	if use.Unread {
		return nil
	}
	return c.record.Timelines[use.Source]
}

// SameSources reports whether two statuses, which may be nil, differ at most in their counts.
func SameSources(a, b *berthv1alpha1.ConfigurationStatus) bool {
	if a == nil || b == nil {
		return a == b
	}
	return equality.Semantic.DeepEqual(a.Sources, b.Sources)
}
