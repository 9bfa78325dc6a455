package connect_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/eilbote/eilbote/broker"
	"github.com/eilbote/eilbote/internal/servers"
	"github.com/eilbote/eilbote/internal/testenv"
)

// An identity is a certificate and its key, also as PEM files.
type identity struct {
	tls.Certificate
	certFile, keyFile string
}

// issue returns an identity for loopback and "redis.test" signed by ca, or with a nil ca a new authority.
func issue(t *testing.T, ca *identity) *identity {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: rand.Text()}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		DNSNames: []string{"redis.test"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		IsCA: ca == nil, BasicConstraintsValid: true,
	}
	parent, signer := template, any(key)
	if ca != nil {
		parent, signer = ca.Leaf, ca.PrivateKey
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer)
	require.NoError(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(t, err)
	write := func(kind string, der []byte) string {
		file := filepath.Join(t.TempDir(), "file.pem")
		require.NoError(t, os.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
		return file
	}
	id := &identity{certFile: write("CERTIFICATE", certDER), keyFile: write("PRIVATE KEY", keyDER)}
	id.Certificate, err = tls.LoadX509KeyPair(id.certFile, id.keyFile)
	require.NoError(t, err)
	return id
}

func (id *identity) asAuthority() string { return "tls_ca=" + url.QueryEscape(id.certFile) }

func (id *identity) asClient() string {
	return "tls_cert=" + url.QueryEscape(id.certFile) + "&tls_key=" + url.QueryEscape(id.keyFile)
}

func reserve(t *testing.T) *servers.Port {
	t.Helper()
	port, err := servers.ReservePort()
	require.NoError(t, err)
	t.Cleanup(port.Release)
	return port
}

// secureRedis starts a server that wants client certificates. The test manages it over its plain port.
func secureRedis(t *testing.T, ca *identity, args ...string) (*servers.Redis, *servers.Port) {
	t.Helper()
	id, port := issue(t, ca), reserve(t)
	return testenv.OwnRedis(t, append(args, "--tls-port", port.String(), "--tls-auth-clients", "yes",
		"--tls-cert-file", id.certFile, "--tls-key-file", id.keyFile, "--tls-ca-cert-file", ca.certFile)...), port
}

func TestTLS(t *testing.T) {
	t.Parallel()
	ca := issue(t, nil)
	client, stranger := issue(t, ca), issue(t, issue(t, nil))
	server, port := secureRedis(t, ca)
	secure, options := "rediss://"+port.Addr()+"?dial_timeout=30s&", ca.asAuthority()+"&"+client.asClient()

	t.Run("files in the URL", func(t *testing.T) {
		t.Parallel()
		works(t, broker.Config{URL: secure + options + "&tls_server_name=redis.test"})
	})
	t.Run("tls.Config", func(t *testing.T) {
		t.Parallel()
		config := &tls.Config{RootCAs: x509.NewCertPool(), Certificates: []tls.Certificate{client.Certificate}}
		config.RootCAs.AddCert(ca.Leaf)
		works(t, broker.Config{URL: "redis://" + port.Addr(), TLS: config})
	})
	t.Run("sentinel", func(t *testing.T) {
		t.Parallel()
		sentinel, sentinelPort := secureRedis(t, ca, "--sentinel", "--tls-replication", "yes", "--requirepass", "watch")
		require.NoError(t, sentinel.Do(t.Context(), "sentinel", "monitor", "main", "127.0.0.1", port.String(), 1).Err())
		works(t, broker.Config{URL: "rediss+sentinel://" + sentinelPort.Addr() + "/main?sentinel_password=watch&" + options})
	})
	t.Run("cluster", func(t *testing.T) {
		t.Parallel()
		node, nodePort := secureRedis(t, ca, "--cluster-enabled", "yes", "--tls-cluster", "yes", "--cluster-port", reserve(t).String())
		require.NoError(t, node.Do(t.Context(), "cluster", "addslotsrange", 0, 16383).Err())
		testenv.Eventually(t, "the cluster to serve", func() bool { return node.Do(t.Context(), "exists", "key").Err() == nil })
		works(t, broker.Config{URL: "rediss+cluster://" + nodePort.Addr() + "?" + options})
	})

	for name, c := range map[string]struct{ url, want string }{
		"unknown authority":     {secure + client.asClient(), "tls_ca"},
		"wrong name":            {secure + options + "&tls_server_name=other.test", "a name that the certificate has"},
		"no client certificate": {secure + ca.asAuthority(), "client certificate"},
		"foreign certificate":   {secure + ca.asAuthority() + "&" + stranger.asClient(), "client certificate"},
		"plain client":          {"redis://" + port.Addr(), "rediss://"},
		"plain server":          {"rediss://" + server.Addr() + "?" + options, "TLS"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			_, err := broker.Open(bounded(t), broker.Config{URL: c.url})
			require.ErrorContains(t, err, c.want)
		})
	}
}

func TestARenewedClientCertificateTakesEffect(t *testing.T) {
	t.Parallel()
	ca, nextCA := issue(t, nil), issue(t, nil)
	client, renewed := issue(t, ca), issue(t, nextCA)
	server, port := secureRedis(t, ca)
	a := start(t, broker.Config{URL: "rediss://" + port.Addr() + "?" + ca.asAuthority() + "&" + client.asClient()})
	a.work(t)
	require.NoError(t, os.Rename(renewed.certFile, client.certFile))
	require.NoError(t, os.Rename(renewed.keyFile, client.keyFile))
	require.NoError(t, server.Do(t.Context(), "config", "set", "tls-ca-cert-file", nextCA.certFile).Err())
	require.NoError(t, server.Do(t.Context(), "client", "kill", "type", "normal").Err())
	a.work(t)
	a.stop(t)
}
