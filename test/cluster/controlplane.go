package cluster

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"

	"github.com/berth-project/berth/pkg/client/clientset/versioned"
	"github.com/berth-project/berth/test/sandbox"
)

// User is an identity that the API server knows.
type User string

const (
	// Admin may do anything.
	Admin User = "admin"
	// Controller has the roles in manifests/. Its requests are in the audit log.
	Controller User = "berth-controller"
	// Daemon likewise has the daemon's roles.
	Daemon User = "berth-daemon"
	// Nobody has no role.
	Nobody User = "nobody"
)

// Kubeconfig returns the path of the user's kubeconfig.
func (c *Cluster) Kubeconfig(user User) string { return c.path(string(user) + ".kubeconfig") }

// WriteKubeconfig stores a kubeconfig for the API server as reached at address.
func (c *Cluster) WriteKubeconfig(path string, user User, address string) error {
	return clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{"berth": {
			Server:                   "https://" + address,
			CertificateAuthorityData: c.certificate,
		}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{string(user): {Token: c.tokens[user]}},
		Contexts:       map[string]*clientcmdapi.Context{"berth": {Cluster: "berth", AuthInfo: string(user)}},
		CurrentContext: "berth",
	}, path)
}

// Address is where the API server listens.
func (c *Cluster) Address() string { return c.address }

func (c *Cluster) writeCredentials() error {
	certificate, key, err := cert.GenerateSelfSignedCertKey("localhost",
		[]net.IP{net.IPv4(127, 0, 0, 1), net.ParseIP(sandbox.NodeAddress)}, []string{"kubernetes.default.svc"})
	if err != nil {
		return err
	}
	c.certificate = certificate
	c.tokens = map[User]string{}
	var tokens strings.Builder
	for user, group := range map[User]string{
		Admin:      "system:masters",
		Controller: "berth",
		Daemon:     "berth",
		Nobody:     "berth",
	} {
		c.tokens[user] = rand.Text()
		fmt.Fprintf(&tokens, "%s,%s,%s,%s\n", c.tokens[user], user, user, group)
		if err := c.WriteKubeconfig(c.Kubeconfig(user), user, c.address); err != nil {
			return err
		}
	}
	return c.write(map[string]string{
		"server.crt": string(certificate),
		"server.key": string(key),
		"tokens.csv": tokens.String(),
		"audit.yaml": auditPolicy,
	})
}

func (c *Cluster) startAPIServer(ctx context.Context, options Options) (err error) {
	c.address = FreeAddress()
	reach := []string{"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1"}
	if options.RealNode {
		c.address = "127.0.0.1:443"
		reach = []string{
			"--bind-address=0.0.0.0",
			"--advertise-address=" + sandbox.NodeAddress,
			"--kubelet-preferred-address-types=InternalIP",
		}
	}
	if err := c.writeCredentials(); err != nil {
		return err
	}

	etcdURL, err := c.startEtcd()
	if err != nil {
		return err
	}
	c.serverFlags = append(slices.Clone(reach),
		"--etcd-servers="+etcdURL,
		"--tls-cert-file=server.crt",
		"--tls-private-key-file=server.key",
		"--cert-dir=.",
		"--token-auth-file=tokens.csv",
		"--authorization-mode=RBAC",
		"--allow-privileged",
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file=server.key",
		"--service-account-signing-key-file=server.key",
		"--service-cluster-ip-range="+sandbox.ServiceRange,
		"--endpoint-reconciler-type=none",
		// With no node lifecycle controller, simulated nodes need no heartbeat, and nothing would lift this taint.
		"--disable-admission-plugins=TaintNodesByCondition",
		"--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
	)
	if !options.NoBeta {
		beta, err := c.betaFlags(ctx)
		if err != nil {
			return err
		}
		c.serverFlags = append(c.serverFlags, beta...)
	}

	c.Config, err = clientcmd.BuildConfigFromFlags("", c.Kubeconfig(Admin))
	if err != nil {
		return err
	}
	c.Config.QPS = -1
	c.Config.WarningHandler = rest.NoWarnings{}
	c.Kube, err = kubernetes.NewForConfig(c.Config)
	if err != nil {
		return err
	}
	c.Berth, err = versioned.NewForConfig(c.Config)
	if err != nil {
		return err
	}
	_, err = c.AddAPIServer(ctx, c.address,
		"--audit-policy-file=audit.yaml", "--audit-log-path="+auditLog, "--audit-log-maxsize=10000")
	if err != nil {
		return err
	}
	c.PolicyVersion, err = c.findPolicyVersion()
	return err
}

func (c *Cluster) startEtcd() (clientURL string, err error) {
	clientURL = "http://" + FreeAddress()
	peerURL := "http://" + FreeAddress()
	_, err = c.Launch("etcd",
		"--data-dir=etcd",
		"--unsafe-no-fsync",
		"--log-level=warn",
		"--quota-backend-bytes=8589934592",
		"--listen-client-urls="+clientURL,
		"--advertise-client-urls="+clientURL,
		"--listen-peer-urls="+peerURL,
		"--initial-advertise-peer-urls="+peerURL,
		"--initial-cluster=default="+peerURL,
	)
	return clientURL, err
}

// AddAPIServer starts an API server on the cluster's etcd, and returns when it is ready.
func (c *Cluster) AddAPIServer(ctx context.Context, address string, flags ...string) (*Process, error) {
	_, port, _ := net.SplitHostPort(address)
	server, err := c.Launch("kube-apiserver", slices.Concat(c.serverFlags, flags, []string{"--secure-port=" + port})...)
	if err != nil {
		return nil, err
	}
	config := rest.CopyConfig(c.Config)
	config.Host = "https://" + address
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	return server, server.await(ctx, func(ctx context.Context) error {
		return client.Discovery().RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error()
	})
}

func (c *Cluster) startManagers() (controllerManager *Process, err error) {
	common := []string{
		"--kubeconfig=" + c.Kubeconfig(Admin),
		"--leader-elect=false",
		"--secure-port=0",
		"--kube-api-qps=500",
		"--kube-api-burst=500",
	}
	if _, err := c.Launch("kube-scheduler", common...); err != nil {
		return nil, err
	}
	return c.Launch("kube-controller-manager", append(common,
		"--controllers=*,-nodelifecycle",
		"--root-ca-file=server.crt",
		"--service-account-private-key-file=server.key",
		"--flex-volume-plugin-dir="+c.path("volume-plugins"),
	)...)
}

// CreateNamespace returns when pods can be created in the new namespace.
func (c *Cluster) CreateNamespace(ctx context.Context, name string) error {
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}
	if _, err := c.Kube.CoreV1().Namespaces().Create(ctx, namespace, metav1.CreateOptions{}); err != nil {
		return err
	}
	manager := c.Process("kube-controller-manager")
	return manager.await(ctx, func(ctx context.Context) error { return c.hasServiceAccount(ctx, name) })
}

func (c *Cluster) hasServiceAccount(ctx context.Context, namespace string) error {
	_, err := c.Kube.CoreV1().ServiceAccounts(namespace).Get(ctx, "default", metav1.GetOptions{})
	return err
}
