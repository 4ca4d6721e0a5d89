package simnode

import (
	"context"
	"crypto/sha256"
	"fmt"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"github.com/berth-project/berth/internal/image/imageref"
	"github.com/berth-project/berth/internal/image/pulltask"
	"github.com/berth-project/berth/internal/kube/jsonpatch"
	"github.com/berth-project/berth/internal/reconcile/owner"
	"github.com/berth-project/berth/internal/reconcile/ownwrites"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/client/clientset/versioned"
	berthinformers "github.com/berth-project/berth/pkg/client/informers/externalversions/apps/v1alpha1"
)

// Daemons answer for every NodeImage, at once, as a daemon does that has every image.
// They restart containers only with Behaviour.StopsContainers. Thousands of them cost one watch.
type Daemons struct {
	client   versioned.Interface
	informer berthinformers.NodeImageIndexInformer
	written  owner.Memories[latest]
	// lastAnswerAt is in Unix nanoseconds.
	lastAnswerAt atomic.Int64
}

type latest = ownwrites.Latest[*v1alpha1.NodeImage]

// StartDaemons runs until ctx ends.
func StartDaemons(ctx context.Context, client versioned.Interface) (*Daemons, error) {
	d := &Daemons{client: client, informer: berthinformers.NewTypedNodeImageInformer(client, 0, nil)}
	queue := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedItemBasedRateLimiter[cache.ObjectName]())
	if _, err := d.informer.AddTypedEventHandler(cache.TypedResourceEventHandlerFuncs[*v1alpha1.NodeImage]{
		AddFunc:    func(n *v1alpha1.NodeImage) { queue.Add(cache.MetaObjectToName(n)) },
		UpdateFunc: func(_, n *v1alpha1.NodeImage) { queue.Add(cache.MetaObjectToName(n)) },
	}); err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, queue.ShutDown)
	go d.informer.RunWithContext(ctx)
	for range workers {
		go work(ctx, queue, d.answer)
	}
	return d, nil
}

// Reported counts the nodes whose NodeImages show a daemon.
func (d *Daemons) Reported() (count int) {
	for _, object := range d.informer.GetStore().List() {
		if object.(*v1alpha1.NodeImage).Status.Daemon != nil {
			count++
		}
	}
	return count
}

// LastAnswerAt is when a pull last ended.
func (d *Daemons) LastAnswerAt() time.Time { return time.Unix(0, d.lastAnswerAt.Load()) }

func (d *Daemons) answer(ctx context.Context, key cache.ObjectName) error {
	object, exists, err := d.informer.GetStore().GetByKey(key.Name)
	if !exists {
		return err
	}
	written := d.written.Of(object.(*v1alpha1.NodeImage), func() *latest { return &latest{} })
	nodeImage := written.Or(object.(*v1alpha1.NodeImage))
	now := metav1.Now()
	changed := false
	answerTag := func(key imageref.Key, tag *v1alpha1.ImageTagSpec) *v1alpha1.ImageTagStatus {
		if answer := pulltask.Answer(nodeImage, key.Name, tag); answer != nil {
			return answer
		}
		changed = true
		d.lastAnswerAt.Store(now.UnixNano())
		digest := fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(key.String())))
		return &v1alpha1.ImageTagStatus{
			Digest:     digest,
			ImageID:    key.Name + "@" + digest,
			Tag:        tag.Tag,
			Version:    tag.Version,
			Progress:   100,
			StartTime:  &now,
			PullResult: v1alpha1.PullResult{Phase: v1alpha1.ImagePhaseSucceeded, CompletionTime: &now},
		}
	}
	status := pulltask.BuildStatus(nodeImage, answerTag)
	if status.Daemon != nil && !changed && status.Desired == nodeImage.Status.Desired {
		return nil
	}
	status.Daemon = &v1alpha1.DaemonStatus{
		CanPull:            true,
		RestartsContainers: true,
		LastTransitionTime: nodeImage.CreationTimestamp,
		LastReportTime:     now,
	}
	patch := jsonpatch.For(nodeImage).Add("/status", status)
	patched, err := jsonpatch.Send(ctx, d.client.AppsV1alpha1().NodeImages(), patch, "status")
	if err == nil {
		written.Wrote(patched)
	}
	return err
}
