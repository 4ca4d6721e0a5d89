package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/go-logr/logr"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"

	"github.com/berth-project/berth/hack/release/artifact"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/client/clientset/versioned"
	"github.com/berth-project/berth/pkg/daemon"
	"github.com/berth-project/berth/test/simnode"
)

// InstallBerth applies the CRDs, roles and admission policies of manifests/, and binds the Controller and Daemon users
// beside the service accounts. It returns when the policies are in force.
func (c *Cluster) InstallBerth(ctx context.Context) error {
	if err := c.applyBerth(ctx); err != nil {
		return err
	}
	return c.AwaitPolicies(ctx, "default", true)
}

func (c *Cluster) applyBerth(ctx context.Context) error {
	if err := c.ApplyCRDsAndRoles(ctx, "manifests"); err != nil {
		return err
	}
	// The policies come second, since one of them is in force only while a role exists.
	if err := c.applyPolicies(ctx); err != nil {
		return err
	}
	return c.bindUsers(ctx)
}

func (c *Cluster) bindUsers(ctx context.Context) error {
	// The users have the accounts' names.
	rebind := func(meta *metav1.ObjectMeta, subjects []rbacv1.Subject) {
		*meta = metav1.ObjectMeta{Namespace: meta.Namespace, Name: meta.Name + "-test-user"}
		subjects[0] = rbacv1.Subject{Kind: rbacv1.UserKind, Name: subjects[0].Name}
	}
	rbac := c.Kube.RbacV1()
	ours := metav1.ListOptions{LabelSelector: "app.kubernetes.io/name=berth"}
	clusterBindings, clusterErr := rbac.ClusterRoleBindings().List(ctx, ours)
	bindings, err := rbac.RoleBindings("").List(ctx, ours)
	err = errors.Join(clusterErr, err)
	if err != nil {
		return err
	}
	for _, binding := range clusterBindings.Items {
		rebind(&binding.ObjectMeta, binding.Subjects)
		_, err := rbac.ClusterRoleBindings().Create(ctx, &binding, metav1.CreateOptions{})
		if err != nil && !apierrors.IsAlreadyExists(err) {
			return err
		}
	}
	for _, binding := range bindings.Items {
		rebind(&binding.ObjectMeta, binding.Subjects)
		if _, err := rbac.RoleBindings(binding.Namespace).Create(ctx, &binding, metav1.CreateOptions{}); err != nil {
			return err
		}
	}
	return nil
}

// ApplyCRDsAndRoles applies those of a manifests folder, which may be another version's.
func (c *Cluster) ApplyCRDsAndRoles(ctx context.Context, manifests string) error {
	if !filepath.IsAbs(manifests) {
		manifests = filepath.Join(c.Sandbox.Root, manifests)
	}
	args := []string{"apply", "-f", manifests + "/crds/"}
	parts := []string{"controller", "cloneset", "workloads", "rollouts", "images", "combined", "follow-secrets"}
	for _, part := range parts {
		for _, name := range []string{"namespace", "account", "rbac"} {
			file := manifests + "/parts/" + part + "/" + name + ".yaml"
			if _, err := os.Stat(file); !errors.Is(err, fs.ErrNotExist) {
				args = append(args, "-f", file)
			}
		}
	}
	_, err := c.Kubectl(ctx, "", args...)
	if err != nil {
		return err
	}
	_, err = c.Kubectl(ctx, "", "wait", "--for=condition=Established", "crd", "--all")
	return err
}

// Deploy builds Berth's image and runs it on the real node, by kubectl apply -k. It adds the admission policies.
func (c *Cluster) Deploy(ctx context.Context, kustomization string) error {
	if c.Registry.Digest("berth:dev") == "" {
		programs := c.Sandbox.Programs
		image, err := artifact.BerthImage(runtime.GOARCH, programs["controller"], programs["daemon"])
		if err != nil {
			return err
		}
		if _, err := c.Registry.PushImage(ctx, "library/berth:dev", image); err != nil {
			return err
		}
	}
	if _, err := c.Kubectl(ctx, "", "apply", "-k", kustomization); err != nil {
		return err
	}
	if err := c.applyPolicies(ctx); err != nil {
		return err
	}
	for _, namespace := range []string{"berth-system", v1alpha1.DefaultDaemonNamespace} {
		_, err := c.Kubectl(ctx, "", "rollout", "status", "deployments,daemonsets", "--namespace", namespace,
			"--timeout=2m")
		if err != nil {
			return err
		}
	}
	return c.AwaitPolicies(ctx, "default", true)
}

// Server is one of Berth's servers, running as a process.
type Server struct {
	*Process
	// URL serves /healthz, /readyz and /metrics.
	URL string
}

// StartController returns when the controller is ready; it may be a standby.
func (c *Cluster) StartController(ctx context.Context, args ...string) (*Server, error) {
	return c.startServer(ctx, "controller", Controller, controllerArgs(args))
}

// StartReleasedController is StartController for the released Berth.
func (c *Cluster) StartReleasedController(ctx context.Context, args ...string) (*Server, error) {
	return c.startServer(ctx, "released-controller", Controller, controllerArgs(args))
}

func controllerArgs(args []string) []string {
	return append([]string{"--leader-elect-resource-namespace=berth-system"}, args...)
}

// StartDaemon runs the real node's daemon, which finds containerd by itself, and returns when it can pull.
func (c *Cluster) StartDaemon(ctx context.Context, args ...string) (*Server, error) {
	return c.startServer(ctx, "daemon", Daemon, daemonArgs(args))
}

// StartReleasedDaemon is StartDaemon for the released Berth.
func (c *Cluster) StartReleasedDaemon(ctx context.Context, args ...string) (*Server, error) {
	return c.startServer(ctx, "released-daemon", Daemon, daemonArgs(args))
}

func daemonArgs(args []string) []string {
	return append([]string{"--node-name=" + RealNodeName, "--docker-config="}, args...)
}

// SimulateDaemon runs the real daemon's code for a node, against a simulated runtime, until stop is called.
func (c *Cluster) SimulateDaemon(node string, runtime *simnode.Runtime) (stop func(), err error) {
	restConfig, err := clientcmd.BuildConfigFromFlags("", c.Kubeconfig(Daemon))
	if err != nil {
		return nil, err
	}
	config := daemon.Config{NodeName: node, RuntimeEndpoint: c.path(node + ".sock")}
	config.KubeClient, err = corev1client.NewForConfig(restConfig)
	if err != nil {
		return nil, err
	}
	config.Client, err = versioned.NewForConfig(restConfig)
	if err != nil {
		return nil, err
	}
	d, err := daemon.New(config)
	if err != nil {
		return nil, err
	}
	stopRuntime, err := runtime.Serve(config.RuntimeEndpoint)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(klog.NewContext(context.Background(), logr.Discard()))
	var running sync.WaitGroup
	running.Go(func() { _ = d.Run(ctx) })
	return func() {
		cancel()
		running.Wait()
		stopRuntime()
	}, nil
}

// AwaitDaemon returns when the node's NodeImage shows a daemon that can pull.
func (c *Cluster) AwaitDaemon(ctx context.Context, node string) error {
	return c.Process("kube-apiserver").await(ctx, func(ctx context.Context) error {
		nodeImage, err := c.Berth.AppsV1alpha1().NodeImages().Get(ctx, node, metav1.GetOptions{})
		if err == nil && (nodeImage.Status.Daemon == nil || !nodeImage.Status.Daemon.CanPull) {
			err = fmt.Errorf("the daemon of %s reports %+v", node, nodeImage.Status.Daemon)
		}
		return err
	})
}

func (c *Cluster) startServer(ctx context.Context, program string, user User, args []string) (*Server, error) {
	address := FreeAddress()
	common := []string{
		"--kubeconfig=" + c.Kubeconfig(user),
		"--metrics-bind-address=" + address,
		"--health-probe-bind-address=" + address,
	}
	process, err := c.Launch(program, append(common, args...)...)
	if err != nil {
		return nil, err
	}
	server := &Server{Process: process, URL: "http://" + address}
	return server, process.await(ctx, func(ctx context.Context) error {
		_, err := Get(ctx, server.URL+"/readyz")
		return err
	})
}

// Get returns the body of a 200 answer, over a new connection.
func Get(ctx context.Context, url string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return "", err
	}
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s: %s", url, response.Status, body)
	}
	return string(body), err
}
