apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
cgroupsPerQOS: false
enforceNodeAllocatable: []
featureGates: {KubeletInUserNamespace: true}
makeIPTablesUtilChains: false
failSwapOn: false
evictionHard: {memory.available: 0%}
imageGCHighThresholdPercent: 100
volumePluginDir: /var/lib/volume-plugins
resolvConf: ""
clusterDNS: [10.96.0.10]
