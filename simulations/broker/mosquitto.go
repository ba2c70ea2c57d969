package broker

import (
	"crypto/rand"
	"crypto/sha512"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/cohort-bridge/cohort/simulations/child"
)

const startPatience = 30 * time.Second

// MosquittoPath finds Mosquitto, which Debian puts outside a user's PATH.
func MosquittoPath() (path string, installed bool) {
	for _, name := range []string{"mosquitto", "/usr/sbin/mosquitto"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, true
		}
	}
	return "", false
}

type mosquitto struct{ *child.Process }

func (m mosquitto) end(gracefully bool) {
	if gracefully && m.Process.Process.Signal(syscall.SIGTERM) == nil {
		<-m.Exited()
	}
	m.Kill()
}

// Log is what Mosquitto has logged so far.
func (b *Broker) Log() string {
	text, _ := os.ReadFile(b.file("log")) // absent for the embedded broker
	return string(text)
}

// PID is the id of Mosquitto's process, or 0 if none is running.
func (b *Broker) PID() int {
	if m, running := b.server.(mosquitto); running {
		return m.Process.Process.Pid
	}
	return 0
}

func (b *Broker) file(name string) string { return filepath.Join(b.dir, name) }

func (b *Broker) startMosquitto() (server, error) {
	path, installed := MosquittoPath()
	if !installed {
		return nil, errors.New("mosquitto is not installed")
	}
	if err := b.writeMosquittoConfig(); err != nil {
		return nil, err
	}
	log, err := os.OpenFile(b.file("log"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd := exec.Command(path, "-c", b.file("mosquitto.conf"))
	cmd.Stdout, cmd.Stderr = log, log
	process, err := child.Start(cmd)
	if err != nil {
		return nil, err
	}
	if process.AwaitListener(b.Addr, startPatience) {
		return mosquitto{process}, nil
	}
	process.Kill()
	return nil, fmt.Errorf("mosquitto did not start:\n%s", b.Log())
}

func (b *Broker) writeMosquittoConfig() error {
	host, port, _ := net.SplitHostPort(b.Addr)
	// As root it would switch user, and lose both its files and its tie to our life.
	me, err := user.Current()
	if err != nil {
		return err
	}
	var text strings.Builder
	line := func(when bool, format string, args ...any) {
		if when {
			fmt.Fprintf(&text, format+"\n", args...)
		}
	}
	line(true, "user %s\nset_tcp_nodelay true\nallow_anonymous %t", me.Username, len(b.Users) == 0)
	line(!b.DefaultQueueLimit, "max_queued_messages 2000000")
	line(b.MaxPacketSize > 0, "max_packet_size %d", b.MaxPacketSize)
	line(b.Persistent, "persistence true\npersistence_location %s/", b.dir)
	line(len(b.Users) > 0, "password_file %s", b.file("passwords"))
	line(b.Forbidden != "", "acl_file %s", b.file("acl"))
	line(true, "listener %s %s", port, host)
	if c := b.Certificates; c != nil {
		line(true, "cafile %s\ncertfile %s\nkeyfile %s\nrequire_certificate %t", c.Authority, c.Server.Cert, c.Server.Key, b.ClientCertificates)
	}
	line(true, "%s", b.Extra)

	rules := fmt.Sprintf("topic deny %s/#\ntopic readwrite #\ntopic readwrite $SYS/#\n", b.Forbidden)
	acl, passwords := rules, ""
	for name, password := range b.Users {
		acl += "user " + name + "\n" + rules
		passwords += name + ":" + hashPassword(password) + "\n"
	}
	return errors.Join(
		os.WriteFile(b.file("mosquitto.conf"), []byte(text.String()), 0o600),
		os.WriteFile(b.file("acl"), []byte(acl), 0o600),
		os.WriteFile(b.file("passwords"), []byte(passwords), 0o600),
	)
}

// hashPassword writes Mosquitto's salted SHA-512 form.
func hashPassword(password string) string {
	salt := rand.Text()[:12]
	sum := sha512.Sum512([]byte(password + salt))
	return "$6$" + base64.StdEncoding.EncodeToString([]byte(salt)) + "$" + base64.StdEncoding.EncodeToString(sum[:])
}
