"""The fields of a KubeletConfiguration (v1beta1) and a KubeProxyConfiguration (v1alpha1).

Each release of Kubernetes adds some, so a field that is not listed is kept, with a warning. An empty
string or list is kept too: it overrides a default.
"""

from dataclasses import replace
from typing import Any

from bootstrap_api.schema.durations import duration
from bootstrap_api.schema.nodes import (
    BOOLEAN,
    INT64,
    Anything,
    Ignored,
    Integer,
    IntegerOrText,
    ListOf,
    MapOf,
    Node,
    Record,
    Text,
    one_of,
)
from bootstrap_api.schema.paths import Path
from bootstrap_api.schema.report import Report


class _Number(Anything):
    def check(self, value: Any, path: Path, report: Report) -> Any:
        number = super().check(value, path, report)
        if type(number) in (int, float):
            return number
        report.fault(path, "must be a number", "FieldValueTypeInvalid")
        return None


def _record(*groups: tuple[Node, str], **single: Node) -> Record:
    """Each group is a type, and the names of the fields that have it."""
    return Record(
        {name: node for node, names in groups for name in names.split()} | single, keep_unknown=True
    )


_TEXT = Text(keep_empty=True)
_TEXTS = ListOf(_TEXT, keep_empty=True)
_MAP = MapOf(_TEXT, keep_empty=True)
_INT32, _INT64 = Integer(), Integer(-INT64 - 1, INT64)
_DURATION = Text(duration)
_BUFFERS = _record((BOOLEAN, "splitStream"), infoBufferSize=_TEXT)
_COMMON: dict[str, Node] = {
    "apiVersion": Ignored(),
    "kind": Ignored(),
    "featureGates": MapOf(BOOLEAN),
    "logging": _record(
        format=_TEXT,
        flushFrequency=IntegerOrText(_INT64, _DURATION),
        verbosity=Integer(0),
        vmodule=ListOf(_record(filePattern=_TEXT, verbosity=Integer(0))),
        options=_record((_BUFFERS, "json text")),
    ),
    "oomScoreAdj": Integer(-1000, 1000),
    "showHiddenMetricsForVersion": _TEXT,
}

KUBELET = _record(
    (
        BOOLEAN,
        """cgroupsPerQOS cpuCFSQuota enableContentionProfiling enableControllerAttachDetach
        enableDebugFlagsHandler enableDebuggingHandlers enableProfilingHandler enableServer
        enableSystemLogHandler enableSystemLogQuery failCgroupV1 failSwapOn kernelMemcgNotification
        localStorageCapacityIsolation makeIPTablesUtilChains mergeDefaultEvictionSettings
        protectKernelDefaults registerNode rotateCertificates runOnce seccompDefault serializeImagePulls
        serverTLSBootstrap singleProcessOOMKill""",
    ),
    (
        _INT32,
        """containerLogMaxFiles containerLogMaxWorkers eventBurst eventRecordQPS evictionMaxPodGracePeriod
        iptablesDropBit iptablesMasqueradeBit kubeAPIBurst kubeAPIQPS maxParallelImagePulls
        nodeLeaseDurationSeconds nodeStatusMaxImages registryBurst registryPullQPS""",
    ),
    (Integer(0), "maxPods podsPerCore"),
    (Integer(0, 100), "imageGCHighThresholdPercent imageGCLowThresholdPercent"),
    (Integer(0, 65535), "healthzPort port readOnlyPort"),
    (_INT64, "maxOpenFiles podPidsLimit"),
    (
        _DURATION,
        """containerLogMonitorInterval cpuCFSQuotaPeriod cpuManagerReconcilePeriod
        evictionPressureTransitionPeriod fileCheckFrequency httpCheckFrequency imageMaximumGCAge
        imageMinimumGCAge nodeStatusReportFrequency nodeStatusUpdateFrequency runtimeRequestTimeout
        shutdownGracePeriod shutdownGracePeriodCriticalPods streamingConnectionIdleTimeout syncFrequency
        volumeStatsAggPeriod""",
    ),
    (
        _TEXT,
        """address cgroupRoot clusterDomain configMapAndSecretChangeDetectionStrategy containerLogMaxSize
        containerRuntimeEndpoint contentType cpuManagerPolicy hairpinMode healthzBindAddress
        imagePullCredentialsVerificationPolicy imageServiceEndpoint kubeReservedCgroup kubeletCgroups
        memoryManagerPolicy memoryReservationPolicy podCIDR podLogsDir providerID reservedSystemCPUs
        resolvConf staticPodPath staticPodURL systemCgroups systemReservedCgroup tlsCertFile tlsMinVersion
        tlsPrivateKeyFile topologyManagerPolicy topologyManagerScope volumePluginDir""",
    ),
    (
        _TEXTS,
        """allowedUnsafeSysctls clusterDNS enforceNodeAllocatable preloadedImagesVerificationAllowlist
        tlsCipherSuites""",
    ),
    (
        _MAP,
        """cpuManagerPolicyOptions defaultPodSysctls evictionHard evictionMinimumReclaim evictionSoft
        evictionSoftGracePeriod kubeReserved qosReserved systemReserved topologyManagerPolicyOptions""",
    ),
    authentication=_record(
        anonymous=_record(enabled=BOOLEAN),
        webhook=_record(enabled=BOOLEAN, cacheTTL=_DURATION),
        x509=_record(clientCAFile=_TEXT),
    ),
    authorization=_record(
        mode=one_of("AlwaysAllow", "Webhook"),
        webhook=_record((_DURATION, "cacheAuthorizedTTL cacheUnauthorizedTTL")),
    ),
    cgroupDriver=one_of("systemd", "cgroupfs"),
    crashLoopBackOff=_record(maxContainerRestartPeriod=_DURATION),
    memorySwap=_record(swapBehavior=_TEXT),
    memoryThrottlingFactor=_Number(),
    registerWithTaints=ListOf(_record((_TEXT, "effect key timeAdded value"))),
    reservedMemory=ListOf(_record(numaNode=_INT32, limits=_MAP)),
    shutdownGracePeriodByPodPriority=ListOf(_record(priority=_INT32, shutdownGracePeriodSeconds=_INT64)),
    staticPodURLHeader=MapOf(ListOf(replace(_TEXT, secret=True))),
    tlsCurvePreferences=ListOf(_INT32),
    tracing=_record(endpoint=_TEXT, samplingRatePerMillion=_INT32),
    userNamespaces=_record(idsPerPod=_INT64),
    **_COMMON,
)

_SYNC = (_DURATION, "minSyncPeriod syncPeriod")
KUBE_PROXY = _record(
    (BOOLEAN, "bindAddressHardFail enableProfiling windowsRunAsService"),
    (_TEXT, "bindAddress clusterCIDR detectLocalMode healthzBindAddress hostnameOverride"),
    (_TEXT, "metricsBindAddress portRange"),
    clientConnection=_record(
        (_TEXT, "acceptContentTypes contentType kubeconfig"), burst=_INT32, qps=_Number()
    ),
    configSyncPeriod=_DURATION,
    conntrack=_record(
        (_DURATION, "tcpCloseWaitTimeout tcpEstablishedTimeout udpStreamTimeout udpTimeout"),
        (_INT32, "maxPerCore min"),
        tcpBeLiberal=BOOLEAN,
    ),
    detectLocal=_record((_TEXT, "bridgeInterface interfaceNamePrefix")),
    iptables=_record(_SYNC, (BOOLEAN, "localhostNodePorts masqueradeAll"), masqueradeBit=_INT32),
    ipvs=_record(
        _SYNC,
        (_DURATION, "tcpFinTimeout tcpTimeout udpTimeout"),
        excludeCIDRs=_TEXTS,
        scheduler=_TEXT,
        strictARP=BOOLEAN,
    ),
    mode=one_of("iptables", "ipvs", "nftables"),
    nftables=_record(_SYNC, masqueradeAll=BOOLEAN, masqueradeBit=_INT32),
    nodePortAddresses=_TEXTS,
    winkernel=_record(
        (_TEXT, "networkName rootHnsEndpointName sourceVip"), (BOOLEAN, "enableDSR forwardHealthCheckVip")
    ),
    **_COMMON,
)
