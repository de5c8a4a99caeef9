package kubernetes

import "agentbox/profiles"

// These are the fields of Kubernetes' API that the manifests use. A bool without omitempty is false on purpose.

type list struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Items      []any  `json:"items"`
}

type object[Spec any] struct {
	APIVersion string   `json:"apiVersion"`
	Kind       string   `json:"kind"`
	Metadata   metadata `json:"metadata"`
	Spec       Spec     `json:"spec"`
}

type metadata struct {
	Name      string            `json:"name,omitempty"`
	Namespace string            `json:"namespace,omitempty"`
	Labels    map[string]string `json:"labels,omitempty"`
	Owners    []owner           `json:"ownerReferences,omitempty"`
}

type owner struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Name       string `json:"name"`
	UID        string `json:"uid"`
}

type policySpec struct {
	PodSelector struct {
		MatchLabels map[string]string `json:"matchLabels"`
	} `json:"podSelector"`
	PolicyTypes []string `json:"policyTypes"`
}

type podSpec struct {
	AutomountServiceAccountToken  bool                  `json:"automountServiceAccountToken"`
	EnableServiceLinks            bool                  `json:"enableServiceLinks"`
	RestartPolicy                 string                `json:"restartPolicy"`
	Hostname                      string                `json:"hostname"`
	ActiveDeadlineSeconds         int64                 `json:"activeDeadlineSeconds,omitempty"`
	TerminationGracePeriodSeconds int                   `json:"terminationGracePeriodSeconds"`
	RuntimeClassName              string                `json:"runtimeClassName,omitempty"`
	NodeSelector                  map[string]string     `json:"nodeSelector"`
	Tolerations                   []profiles.Toleration `json:"tolerations,omitempty"`
	ImagePullSecrets              []variable            `json:"imagePullSecrets,omitempty"`
	SecurityContext               podSecurity           `json:"securityContext"`
	Containers                    []container           `json:"containers"`
	Volumes                       []volume              `json:"volumes"`
}

type podSecurity struct {
	RunAsNonRoot   bool `json:"runAsNonRoot"`
	RunAsUser      int  `json:"runAsUser"`
	RunAsGroup     int  `json:"runAsGroup"`
	SeccompProfile struct {
		Type string `json:"type"`
	} `json:"seccompProfile"`
	Sysctls []variable `json:"sysctls"`
}

// variable is also the form of a sysctl, and of a reference to a secret.
type variable struct {
	Name      string `json:"name"`
	Value     string `json:"value,omitempty"`
	ValueFrom struct {
		FieldRef struct {
			FieldPath string `json:"fieldPath"`
		} `json:"fieldRef"`
	} `json:"valueFrom,omitzero"`
}

type container struct {
	Name                     string     `json:"name"`
	Image                    string     `json:"image"`
	Command                  []string   `json:"command"`
	WorkingDir               string     `json:"workingDir"`
	Env                      []variable `json:"env,omitempty"`
	TerminationMessagePolicy string     `json:"terminationMessagePolicy"`
	Lifecycle                struct {
		PostStart struct {
			Exec struct {
				Command []string `json:"command"`
			} `json:"exec"`
		} `json:"postStart"`
	} `json:"lifecycle,omitzero"`
	Resources struct {
		Limits   resourceList `json:"limits,omitzero"`
		Requests resourceList `json:"requests,omitzero"`
	} `json:"resources,omitzero"`
	SecurityContext struct {
		AllowPrivilegeEscalation bool `json:"allowPrivilegeEscalation"`
		ReadOnlyRootFilesystem   bool `json:"readOnlyRootFilesystem"`
		Capabilities             struct {
			Drop []string `json:"drop"`
		} `json:"capabilities"`
	} `json:"securityContext"`
	VolumeMounts []volumeMount `json:"volumeMounts"`
}

type resourceList struct {
	Memory string `json:"memory,omitempty"`
	CPU    string `json:"cpu,omitempty"`
}

type volumeMount struct {
	Name      string `json:"name"`
	MountPath string `json:"mountPath"`
	SubPath   string `json:"subPath,omitempty"`
	ReadOnly  bool   `json:"readOnly,omitempty"`
}

type volume struct {
	Name     string `json:"name"`
	EmptyDir struct {
		Medium    string `json:"medium,omitempty"`
		SizeLimit int64  `json:"sizeLimit,omitempty,string"`
	} `json:"emptyDir"`
}
