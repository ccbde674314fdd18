package etcd

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/leasesoak/leasesoak/fabric"
	"github.com/leasesoak/leasesoak/internal/wire/driverkit"
)

// Once a member's database passes its quota, the whole cluster refuses writes
// until an operator steps in. Compacting would make room, but would also take
// the old revisions from everyone else's watches and reads. So the run keeps to
// a third of the room that it found. Deleting its keys may write as much again, and
// the last third is for writes that pass the limit unseen, and for other clients.

const (
	defaultQuota = 2 << 30
	// fullestStart is the share of the quota past which no run begins.
	fullestStart = 0.8
	// memberTimeout keeps one member that is down from using up Prepare's time.
	memberTimeout = 3 * time.Second
	makeRoom      = "compact and defragment etcd, or raise its --quota-backend-bytes"
)

// allowance is how large the run may let the database grow. With no limit, its
// size cannot be watched.
type allowance struct{ limit, quota int64 }

func (a allowance) learned() map[string]string {
	return map[string]string{"size_limit": strconv.FormatInt(a.limit, 10), "quota": strconv.FormatInt(a.quota, 10)}
}

func allowanceOf(profile fabric.Profile) allowance {
	// A value that is absent reads as zero.
	limit, _ := strconv.ParseInt(profile.Learned["size_limit"], 10, 64)
	quota, _ := strconv.ParseInt(profile.Learned["quota"], 10, 64)
	return allowance{limit, quota}
}

// stride is the most that one cohort may write to a member between two readings of
// its size. It is a 16th of the room that the run found.
func (a allowance) stride() int64 { return (a.quota - a.limit) * 3 / 32 }

func bytesText(count int64) string { return humanize.Bytes(uint64(count)) }

// allot goes by the largest database and the smallest quota among the members
// that answer. Its notes are for the profile.
func (d *driver) allot(ctx context.Context, run fabric.Run) (allowed allowance, notes []string, err error) {
	var size int64
	var version string
	for number := range d.target.URLs {
		status, statusErr := d.status(ctx, fabric.Agent{Name: driverkit.Operator.Name, Number: number})
		if statusErr != nil {
			err = statusErr
			continue
		}
		size, version = max(size, status.DbSize), status.Version
		if quota := status.DbSizeQuota; quota > 0 {
			allowed.quota = min(cmp.Or(allowed.quota, quota), quota)
		}
	}
	if size == 0 {
		return allowance{}, []string{fmt.Sprintf("etcd did not tell the size of its database, so the run could not keep within its quota (%v).", err)}, nil
	}
	notes = []string{"The server is etcd " + version + "."}
	if allowed.quota = cmp.Or(d.options.QuotaBytes, allowed.quota); allowed.quota == 0 {
		allowed.quota = defaultQuota
		notes = append(notes, "etcd did not tell its quota, so the default of 2 GiB was assumed. If it has another, set target.options.quota_bytes.")
	}
	allowed.limit = size + (allowed.quota-size)/3
	switch {
	case float64(size) > fullestStart*float64(allowed.quota):
		return allowed, nil, fmt.Errorf("etcd's database already takes %s of its quota of %s: %s", bytesText(size), bytesText(allowed.quota), makeRoom)
	case writeCost(run.Payload) > allowed.stride():
		return allowed, nil, fmt.Errorf("a payload of %d bytes would use up the %d bytes left of etcd's quota in a few creates: lower payload, or %s", run.Payload, allowed.quota-size, makeRoom)
	}
	return allowed, notes, nil
}

func (d *driver) status(ctx context.Context, operator fabric.Agent) (*pb.StatusResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, memberTimeout)
	defer cancel()
	conn, err := connect(ctx, driverkit.Direct(d.target), operator)
	if err != nil {
		return nil, err
	}
	defer conn.close()
	status, err := conn.status(ctx)
	// Before 3.6 the quota is only among the metrics. Without those it stays unknown.
	if err == nil && status.DbSizeQuota <= 0 {
		status.DbSizeQuota, _ = d.quotaMetric(ctx, operator)
	}
	return status, err
}

func (d *driver) quotaMetric(ctx context.Context, operator fabric.Agent) (int64, error) {
	endpoint := driverkit.Endpoint(d.target, operator, defaultPort)
	scheme := "http://"
	if isSecure(d.target, endpoint) {
		scheme = "https://"
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, scheme+endpoint.Host+"/metrics", nil)
	if err != nil {
		return 0, err
	}
	transport := &http.Transport{TLSClientConfig: driverkit.TLS(d.target, endpoint.Hostname()), DisableKeepAlives: true}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	for lines := bufio.NewScanner(response.Body); lines.Scan(); {
		if value, found := strings.CutPrefix(lines.Text(), "etcd_server_quota_backend_bytes "); found {
			quota, err := strconv.ParseFloat(value, 64)
			return int64(quota), err
		}
	}
	return 0, errors.New("the metrics have no quota")
}
