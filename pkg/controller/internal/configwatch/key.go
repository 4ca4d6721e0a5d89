package configwatch

import (
	"context"
	"crypto/rand"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/clock"
)

const (
	// keySecret is the Secret that holds the key, under keyField.
	keySecret = "berth-config-key"
	keyField  = "key"

	shortestKey = 16
	retryEvery  = 30 * time.Second
	// keyTimeout bounds how long the other syncs wait for the one that asks.
	keyTimeout = 5 * time.Second
)

// digestKey is the key of Secrets' digests. It is made when a workload first follows a Secret, and outlives Berth, so
// that an edit made while Berth is down shows. The right to it is what an operator grants to have Secrets followed.
type digestKey struct {
	client    kubernetes.Interface
	clock     clock.PassiveClock
	namespace string

	// loading is held during requests, and mu only for the fields.
	loading sync.Mutex
	mu      sync.Mutex
	key     []byte
	refusal string
	retryAt time.Time
}

// state returns the key, or why there is none, or neither if nobody has asked yet.
func (d *digestKey) state() (key []byte, refusal string) {
	if d.namespace == "" {
		return nil, "this controller is not set up to follow Secrets"
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.key, d.refusal
}

// load gets the key if that is due, and returns when to try again; zero for never.
func (d *digestKey) load(ctx context.Context) (retryAt time.Time) {
	d.loading.Lock()
	defer d.loading.Unlock()
	if key, _ := d.state(); key != nil || d.namespace == "" {
		return time.Time{}
	}
	if d.clock.Now().Before(d.retryAt) {
		return d.retryAt
	}

	ctx, cancel := context.WithTimeout(ctx, keyTimeout)
	defer cancel()
	key, err := d.getOrCreate(ctx)

	d.mu.Lock()
	defer d.mu.Unlock()
	if err == nil {
		d.key = key
		return time.Time{}
	}
	d.refusal = "Berth cannot get its key: " + err.Error()
	if apierrors.IsForbidden(err) {
		d.refusal = "following Secrets has not been granted: " + err.Error()
	}
	d.retryAt = d.clock.Now().Add(retryEvery)
	return d.retryAt
}

func (d *digestKey) getOrCreate(ctx context.Context) ([]byte, error) {
	secrets := d.client.CoreV1().Secrets(d.namespace)
	secret, err := secrets.Get(ctx, keySecret, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		secret, err = secrets.Create(ctx, newKeySecret(), metav1.CreateOptions{})
	}
	if apierrors.IsAlreadyExists(err) { // the other controller was quicker
		secret, err = secrets.Get(ctx, keySecret, metav1.GetOptions{})
	}
	if err != nil {
		return nil, err
	}
	if len(secret.Data[keyField]) < shortestKey {
		return nil, fmt.Errorf("the Secret %s/%s needs a %q of %d bytes or more; delete it to get a new one",
			d.namespace, keySecret, keyField, shortestKey)
	}
	return secret.Data[keyField], nil
}

func newKeySecret() *corev1.Secret {
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: keySecret, Labels: map[string]string{"app.kubernetes.io/name": "berth"}},
		Immutable:  new(true),
		Data:       map[string][]byte{keyField: []byte(rand.Text())},
	}
}
