{{/* What the server's pod has on every platform. */}}

{{- define "ortserve.name" -}}
{{ .Values.fullnameOverride | default .Release.Name }}
{{- end }}

{{- define "ortserve.labels" -}}
app.kubernetes.io/name: ortserve
app.kubernetes.io/instance: {{ include "ortserve.name" . | quote }}
{{- end }}

{{- define "ortserve.podLabels" -}}
{{ merge (include "ortserve.labels" . | fromYaml) .Values.podLabels | toYaml }}
{{- end }}

{{/* Writes the entries of a dict that are not empty, each after a line break. */}}
{{- define "ortserve.given" -}}
{{- $indent := first . }}
{{- range $key, $value := last . }}
{{- if $value }}{{ dict $key $value | toYaml | nindent $indent }}{{ end }}
{{- end }}
{{- end }}

{{- define "ortserve.graceSeconds" -}}
{{ add .Values.drain.delaySeconds .Values.drain.timeoutSeconds 3 }}
{{- end }}

{{- define "ortserve.resources" -}}
{{- $cuda := eq .Values.device "cuda" }}
{{- $limits := ternary (dict "cpu" "4" "memory" "16Gi") (dict "cpu" "2" "memory" "4Gi") $cuda }}
{{- $requests := deepCopy $limits }}
{{- if eq .Values.platform "kserve" }}
{{- /* No more than KServe's own runtimes request, or a service that sets only its limits could have them below these. */}}
{{- $requests = dict "cpu" "1" "memory" "2Gi" }}
{{- end }}
{{- $resources := deepCopy .Values.resources | default (dict "requests" $requests "limits" $limits) }}
{{- if and $cuda (not $resources.claims) (not (contains "nvidia.com/" (toJson $resources.limits))) }}
{{- $resources = merge $resources (dict "limits" (dict "nvidia.com/gpu" "1")) }}
{{- end }}
{{- toYaml $resources }}
{{- end }}

{{- define "ortserve.restricted" -}}
runAsNonRoot: true
allowPrivilegeEscalation: false
capabilities: {drop: [ALL]}
seccompProfile: {type: RuntimeDefault}
{{- end }}

{{/* The server's container. It takes the root, and a platform's own args, env, mounts and probePort. */}}
{{- define "ortserve.container" -}}
{{- $values := .root.Values }}
{{- $args := concat (list "serve") .args (list
  (print "--device=" $values.device) "--log-format=json"
  (printf "--drain-delay=%ds" (int $values.drain.delaySeconds)) (printf "--drain-timeout=%ds" (int $values.drain.timeoutSeconds))) }}
{{- $env := .env | default list }}
{{- $mounts := append (.mounts | default list) (dict "name" "ortserve-cache" "mountPath" "/cache") }}
{{- if $values.modelVolume }}
{{- $mounts = append $mounts (dict "name" "ortserve-models" "mountPath" "/mnt/models" "readOnly" true) }}
{{- end }}
{{- if $values.apiKey.secret }}
{{- $args = append $args (print "--api-key-file=/secrets/keys/" $values.apiKey.key) }}
{{- $mounts = append $mounts (dict "name" "ortserve-keys" "mountPath" "/secrets/keys" "readOnly" true) }}
{{- end }}
{{- if $values.tls.secret }}
{{- $args = concat $args (list "--tls-cert=/secrets/tls/tls.crt" "--tls-key=/secrets/tls/tls.key") }}
{{- $mounts = append $mounts (dict "name" "ortserve-tls" "mountPath" "/secrets/tls" "readOnly" true) }}
{{- end }}
{{- with $values.hubToken.secret }}
{{- $env = append $env (dict "name" "HF_TOKEN" "valueFrom" (dict "secretKeyRef" (dict "name" . "key" $values.hubToken.key))) }}
{{- end }}
{{- with $values.image -}}
image: {{ ternary (print "@" .digest) (print ":" (.tag | default $values.device)) (not (empty .digest)) | print .repository | quote }}
{{- end }}
{{- include "ortserve.given" (list 0 (dict "imagePullPolicy" $values.image.pullPolicy "args" (concat $args $values.args) "env" (concat $env $values.env))) }}
readinessProbe:
  httpGet: {path: /v2/health/ready, port: {{ .probePort }}}
  {{- include "ortserve.given" (list 2 $values.probes.readiness) }}
livenessProbe:
  httpGet: {path: /v2/health/live, port: {{ .probePort }}}
  {{- include "ortserve.given" (list 2 $values.probes.liveness) }}
resources:
  {{- include "ortserve.resources" .root | nindent 2 }}
securityContext:
  {{- include "ortserve.restricted" . | nindent 2 }}
  readOnlyRootFilesystem: true
volumeMounts:
{{ concat $mounts $values.volumeMounts | toYaml }}
{{- end }}

{{/* The entries of `volumes`. */}}
{{- define "ortserve.volumes" -}}
{{- $cache := .Values.cache.volume | default (dict "emptyDir" dict) }}
{{- if .Values.cache.claim.size }}
{{- $cache = dict "persistentVolumeClaim" (dict "claimName" (include "ortserve.name" .)) }}
{{- end }}
{{- $volumes := list (set (deepCopy $cache) "name" "ortserve-cache") }}
{{- with deepCopy .Values.modelVolume }}
{{- /* Otherwise the kubelet would give every file on the claim to the pod's fsGroup. */}}
{{- with .persistentVolumeClaim }}{{ $_ := set . "readOnly" true }}{{ end }}
{{- $volumes = append $volumes (set . "name" "ortserve-models") }}
{{- end }}
{{- with .Values.apiKey.secret }}
{{- $only := dict "key" $.Values.apiKey.key "path" $.Values.apiKey.key }}
{{- $volumes = append $volumes (dict "name" "ortserve-keys" "secret" (dict "secretName" . "items" (list $only))) }}
{{- end }}
{{- with .Values.tls.secret }}
{{- $volumes = append $volumes (dict "name" "ortserve-tls" "secret" (dict "secretName" .)) }}
{{- end }}
{{- concat $volumes .Values.volumes | toYaml }}
{{- end }}

{{/* Where the pod runs, and how it pulls its image. It takes the indentation and the root. */}}
{{- define "ortserve.placement" -}}
{{- $values := (last .).Values }}
{{- $fields := pick $values "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" "priorityClassName" "runtimeClassName" }}
{{- $secrets := list }}
{{- range $values.image.pullSecrets }}{{ $secrets = append $secrets (dict "name" .) }}{{ end }}
{{- include "ortserve.given" (list (first .) (set $fields "imagePullSecrets" $secrets)) }}
{{- end }}

{{- define "ortserve.podSecurityContext" -}}
{{- $default := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") "fsGroup" 65532 "fsGroupChangePolicy" "OnRootMismatch" }}
{{- if eq .Values.platform "seldon-core-2" }}
{{- /* The server reads what Seldon's containers write, so all three are one user. */}}
{{- $default = merge (dict "runAsUser" 1000 "fsGroup" 2000) $default }}
{{- end }}
{{- .Values.podSecurityContext | default $default | toYaml }}
{{- end }}
