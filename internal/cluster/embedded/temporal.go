//go:build !noembed

package embedded

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"go.temporal.io/server/common/authorization"
	"go.temporal.io/server/common/cluster"
	"go.temporal.io/server/common/config"
	"go.temporal.io/server/common/dynamicconfig"
	"go.temporal.io/server/common/log"
	"go.temporal.io/server/common/membership/static"
	"go.temporal.io/server/common/metrics"
	sqliteplugin "go.temporal.io/server/common/persistence/sql/sqlplugin/sqlite"
	"go.temporal.io/server/common/primitives"
	"go.temporal.io/server/schema/sqlite"
	"go.temporal.io/server/temporal"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/leasesoak/leasesoak/internal/sys/freeport"
)

// HasTemporal says whether this build holds the Temporal server.
const HasTemporal = true

const (
	clusterName = "active"
	storeName   = "sqlite"
	// retention is how long an ended workflow is kept. Nothing reads one, and a long run ends many.
	retention = time.Minute
	// queueWorkers serve each of the server's queues, which all wait for one database. They
	// take turns, so each grows a stack, and the usual thousands would come to 100 MB.
	queueWorkers = 32
)

var tuning = dynamicconfig.StaticClient{
	// With one poller, further partitions only make tasks wait.
	dynamicconfig.MatchingNumTaskqueueReadPartitions.Key():  1,
	dynamicconfig.MatchingNumTaskqueueWritePartitions.Key(): 1,

	dynamicconfig.RetentionTimerJitterDuration.Key(): retention,

	dynamicconfig.TimerProcessorSchedulerWorkerCount.Key():       queueWorkers,
	dynamicconfig.MemoryTimerProcessorSchedulerWorkerCount.Key(): queueWorkers,
	dynamicconfig.TransferProcessorSchedulerWorkerCount.Key():    queueWorkers,
	dynamicconfig.VisibilityProcessorSchedulerWorkerCount.Key():  queueWorkers,
	// There is no other cluster to replicate to.
	dynamicconfig.ReplicationProcessorSchedulerWorkerCount.Key():            1,
	dynamicconfig.ReplicationLowPriorityProcessorSchedulerWorkerCount.Key(): 1,
	// So the cache of events to replicate is kept at its least. It would grow for hours.
	dynamicconfig.XDCCacheMaxSizeBytes.Key(): 0,
	// An event is read once, soon after it is written, and takes about eight times its counted size.
	dynamicconfig.EventsCacheMaxSizeBytes.Key(): 64 << 10,
}

var services = []primitives.ServiceName{primitives.FrontendService, primitives.HistoryService, primitives.MatchingService, primitives.WorkerService}

// Temporal starts a server with one namespace, and returns its address. It runs
// until the process ends: its state is safe against that at any moment, and an
// orderly stop would take seconds. If the server meets a fatal error it calls
// exit, which must end the process.
func Temporal(stateDir, logFile, namespace string, exit func(message string)) (string, error) {
	store, err := openStore(stateDir, namespace)
	if err != nil {
		return "", fmt.Errorf("embedded Temporal: %w", err)
	}
	settings := &config.Config{
		Services: map[string]config.Service{},
		Persistence: config.Persistence{
			DefaultStore: storeName, VisibilityStore: storeName, NumHistoryShards: 1,
			DataStores: map[string]config.DataStore{storeName: {SQL: store}},
		},
	}
	settings.Global.Membership.BroadcastAddress = loopback
	hosts := map[primitives.ServiceName]static.Hosts{}
	var names []string
	for _, service := range services {
		port, err := freeport.Find()
		if err != nil {
			return "", err
		}
		settings.Services[string(service)] = config.Service{RPC: config.RPC{GRPCPort: port, BindOnLocalHost: true}}
		hosts[service] = static.SingleLocalHost(net.JoinHostPort(loopback, strconv.Itoa(port)))
		// The system worker needs an address, but a server that lives for one
		// run has no use for its housekeeping.
		if service != primitives.WorkerService {
			names = append(names, string(service))
		}
	}
	address := hosts[primitives.FrontendService].Self
	settings.PublicClient.HostPort = address
	settings.ClusterMetadata = &cluster.Config{
		FailoverVersionIncrement: 10, MasterClusterName: clusterName, CurrentClusterName: clusterName,
		ClusterInformation: map[string]cluster.ClusterInformation{clusterName: {Enabled: true, InitialFailoverVersion: 1, RPCAddress: address}},
	}

	server, err := temporal.NewServer(
		temporal.WithConfig(settings),
		temporal.ForServices(names),
		temporal.WithStaticHosts(hosts),
		temporal.WithLogger(log.NewZapLogger(log.BuildZapLogger(log.Config{Level: "warn", OutputFile: logFile}).WithOptions(zap.WithFatalHook(fatalHook(exit))))),
		temporal.WithCustomMetricsHandler(metrics.NoopMetricsHandler),
		temporal.WithAuthorizer(authorization.NewNoopAuthorizer()),
		temporal.WithDynamicConfigClient(tuning),
	)
	if err == nil {
		err = server.Start()
	}
	if err != nil {
		return "", fmt.Errorf("embedded Temporal: %w", err)
	}
	return address, nil
}

type fatalHook func(message string)

func (h fatalHook) OnWrite(entry *zapcore.CheckedEntry, _ []zapcore.Field) { h(entry.Message) }

// openStore makes the database unless an earlier process finished doing so.
func openStore(dir, namespace string) (*config.SQL, error) {
	store := &config.SQL{
		PluginName: sqliteplugin.PluginName, DatabaseName: filepath.Join(dir, "temporal.db"),
		ConnectAttributes: map[string]string{"mode": "rwc", "journal_mode": "wal", "synchronous": "normal"},
	}
	made := filepath.Join(dir, "ready")
	if _, err := os.Stat(made); err == nil {
		return store, nil
	}
	if err := errors.Join(os.RemoveAll(dir), os.MkdirAll(dir, 0o700)); err != nil {
		return nil, err
	}
	if err := sqlite.SetupSchema(store); err != nil {
		return nil, err
	}
	settings, err := sqlite.NewNamespaceConfig(clusterName, namespace, false, nil)
	if err != nil {
		return nil, err
	}
	settings.Detail.Config.Retention = durationpb.New(retention)
	if err := sqlite.CreateNamespaces(store, settings); err != nil {
		return nil, err
	}
	return store, os.WriteFile(made, nil, 0o600)
}
