package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/test/cluster"
)

func (j job) annotate(key, value string) {
	j.Helper()
	get(j.kubectl("", "annotate", "--overwrite", "imagepulljob/"+j.name, key+"="+value))(j.scene)
}

func TestOneNodeGoesFirstSoThatATypoCostsOneRequest(t *testing.T) {
	f := simulated(t).newFleet(4)
	status := f.newJob("typo", "web:typo", parallelism("4")).awaitEnd(v1alpha1.JobFailed, "4 of 4 nodes failed")
	f.must(containsAll(status.Errors[3].Message, "not asked, since "+f.nodes[0]+" cannot find the image"))
	f.must(expect(len(f.pulledImages()) == 1, "the pulls were %v", f.pulledImages()))

	release := f.hold("web:v1")
	seeded := f.newJob("seeded", "web:v1", parallelism("0"))
	seeded.annotate(v1alpha1.HeadStartAnnotation, "soon")
	f.mergePatch("imagepulljob/seeded", `{"spec": {"parallelism": 4}}`)
	seeded.awaitCounts([4]int32{0, 0, 0, 0}, `head-start-seconds is "soon"`, "so nothing is pulled")
	seeded.annotate(v1alpha1.HeadStartAnnotation, "600")
	seeded.awaitCounts([4]int32{4, 1, 0, 0}, f.nodes[0]+" pulls first")
	release()
	seeded.awaitEnd(v1alpha1.JobComplete)
}

func TestRegistryLimitIsSharedFairlyAndPutsRolloutsFirst(t *testing.T) {
	t.Parallel()
	s := ownCluster(t, cluster.Options{SimulatedNodes: 1})
	flags := []string{"--leader-elect=false", "--registry-pull-limits=docker.io=1,*=9"}
	controller := get(s.StartController(s.ctx, flags...))(s)
	f := s.newFleet(3)
	web := s.runningSet(1, pullFirst, f.hosts)
	other := newScene(t, s.Cluster, false)
	for i := range 3 {
		get(s.Registry.Push(s.ctx, fmt.Sprint("library/web:crowd-", i), fmt.Sprint(i)))(s)
	}

	// Another controller takes over while the one slot is in use, and must count it.
	release := f.hold("web:crowd-0")
	jobs := []job{s.newJob("crowd-0", "web:crowd-0", parallelism("3"))}
	f.awaitPulling(1)
	controller.Kill()
	get(s.StartController(s.ctx, flags...))(s)
	jobs = append(jobs, s.newJob("crowd-1", "web:crowd-1"), s.newJob("crowd-2", "web:crowd-2"),
		other.newJob("small", "web:v3", onNodes(f.nodes[:2]...)))
	web.edit(image("web:v2"))
	s.awaitJobs(4)
	for _, queued := range get(s.Berth.AppsV1alpha1().ImagePullJobs("").List(s.ctx, metav1.ListOptions{}))(s).Items {
		scene := map[string]*scene{s.namespace: s, other.namespace: other}[queued.Namespace]
		job{scene, queued.Name}.await(func(status *v1alpha1.ImagePullJobStatus) error {
			return containsAll(status.Message, "waiting for its turn at docker.io, whose limit is 1")
		})
	}
	release()

	web.awaitDone()
	for _, j := range jobs {
		j.awaitEnd(v1alpha1.JobComplete)
	}
	order := f.pulledImages()
	_, most, _ := f.counts()
	s.must(expect(most == 1, "%d pulls ran at once", most))
	fair := order[1] == "web:v2" && order[2] == "web:v3" && order[4] == "web:v3"
	s.must(expect(fair, "the pulls were %v", order))
}

func TestRegistryThatAnswers429IsLeftAlone(t *testing.T) {
	s := onRealNode(t)
	first, second := s.unique("first"), s.unique("second")
	s.repository().SetBusy(true)
	throttled := s.newJob("throttled", first, attempts(60, 1))
	s.eventually(func() error {
		output, _ := s.tool("kubectl-berth", "", "images", "--namespace", s.namespace)
		return containsAll(output, "Pulling", "429 Too Many Requests")
	})
	held := s.newJob("held", second)
	held.awaitCounts([4]int32{1, 0, 0, 0}, "backing off, since "+s.Registry.Host+" has answered 429")
	s.must(expect(s.repository().Pulls("second") == 0, "the registry was asked"))

	// Another namespace may have another login, with a limit of its own.
	other := newScene(t, shared, true)
	other.newJob("job", other.unique("a")).awaitEnd(v1alpha1.JobComplete)
	s.repository().SetBusy(false)
	throttled.delete()
	held.awaitEnd(v1alpha1.JobComplete)
}

func TestStandingJobShowsAndFollowsAMovedTag(t *testing.T) {
	f := simulated(t).newFleet(1)
	moving := f.push("moving", "before")
	standing := f.newJob("standing", moving, forever)
	standing.awaitCounts([4]int32{1, 0, 1, 0})
	f.push("moving", "after")
	f.startDaemon(f.addNode())
	status := standing.awaitCounts([4]int32{2, 0, 2, 0}, "the tag has moved")
	f.must(expect(len(status.Digests) == 2, "the digests are %v", status.Digests))
	f.berth("", "images "+moving, true, "differs from the commonest digest", "2 of 2 present")

	standing.annotate(v1alpha1.RefreshAnnotation, "10")
	standing.await(func(status *v1alpha1.ImagePullJobStatus) error {
		want := []v1alpha1.DigestCount{{Digest: f.Registry.Digest(moving), Nodes: 2}}
		return expect(slices.Equal(status.Digests, want), "the digests are not %v", want)
	})
}

func TestReportedImageIDCanBePulled(t *testing.T) {
	s := onRealNode(t)
	image := s.unique("a")
	s.newJob("by-tag", image).awaitEnd(v1alpha1.JobComplete)
	name := strings.TrimSuffix(image, ":a")
	id := s.nodeImage(cluster.RealNodeName).Status.ImageStatuses[name].Tags[0].ImageID
	s.must(expect(id == name+"@"+s.Registry.Digest(image), "the ID is %s", id))
	s.newJob("by-id", id, always).awaitEnd(v1alpha1.JobComplete)
	s.must(containsAll(get(s.kubectl("", "get", "imagepulljob", "by-tag"))(s), "IMAGE", image))
}

func TestListPassesItsOptionsOn(t *testing.T) {
	f := simulated(t).newFleet(1)
	late := f.Registry.Image(f.namespace + ":late")
	list := &v1alpha1.ImageListPullJob{ObjectMeta: metav1.ObjectMeta{Name: "list"}}
	list.Spec = v1alpha1.ImageListPullJobSpec{Images: []string{late}, ImagePullJobTemplate: f.jobTemplate(forever)}
	get(f.listJobs().Create(f.ctx, list, metav1.CreateOptions{}))(f.scene)
	child := job{f.scene, f.awaitJobs(1)[0].Name}
	child.awaitCounts([4]int32{1, 0, 0, 1})

	f.unique("late")
	get(f.kubectl("", "annotate", "imagelistpulljob/list", v1alpha1.RetryFailedAnnotation+"=true"))(f.scene)
	child.awaitCounts([4]int32{1, 0, 1, 0})
}
