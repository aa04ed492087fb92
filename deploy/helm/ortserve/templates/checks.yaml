{{- /* Refuses what the schema cannot explain: values that contradict each other, or that the platform would ignore. */}}
{{- with .Values }}
{{- $platform := .platform }}

{{- $unused := dict }}
{{- if ne $platform "deployment" }}
{{- $unused = dict "tls.secret" .tls.secret "cache.claim.size" .cache.claim.size "keda.enabled" .keda.enabled "strategy" .strategy
  "service.type" (ne .service.type "ClusterIP") "service.annotations" .service.annotations }}
{{- end }}
{{- if has $platform (list "kserve" "seldon-core-2") }}
{{- $unused = merge $unused (pick . "models" "modelVolume") }}
{{- end }}
{{- if eq $platform "kserve" }}
{{- $unused = merge $unused (dict "replicas" (ne (int .replicas) 1))
  (pick . "serviceAccountName" "priorityClassName" "runtimeClassName" "topologySpreadConstraints" "podSecurityContext") }}
{{- else }}
{{- $unused = merge $unused (dict "kserve.huggingface" .kserve.huggingface "kserve.namespaced" .kserve.namespaced "kserve.priority" .kserve.priority) }}
{{- end }}
{{- if ne $platform "seldon-core-1" }}{{ $_ := set $unused "seldon.executor" .seldon.executor }}{{ end }}
{{- if ne $platform "seldon-core-2" }}{{ $_ := set $unused "seldon.operatorNamespace" .seldon.operatorNamespace }}{{ end }}
{{- range $name, $given := $unused }}
{{- if $given }}{{ fail (printf "%s has no effect on the platform %s: leave it out, or choose another platform" $name $platform) }}{{ end }}
{{- end }}

{{- if and (eq $platform "deployment") (not .models) (not .modelVolume) }}
{{- fail "there is nothing to serve: set models.NAME to a Hub id, or give a modelVolume" }}
{{- end }}
{{- if and (eq $platform "seldon-core-1") (ne (len .models) 1) }}
{{- fail "seldon-core-1 serves one model: give `models` one entry" }}
{{- end }}
{{- range $name, $source := .models }}
{{- if and (eq $platform "seldon-core-1") (not (regexMatch "^[a-z0-9-]+$" $name)) }}
{{- fail (printf "models.%s also names a container on seldon-core-1: use only small letters, digits and hyphens" $name) }}
{{- end }}
{{- if and (contains "://" $source) (ne $platform "seldon-core-1") }}
{{- fail (printf "models.%s is a URI, which a deployment cannot download: give a Hub id as ORG/NAME, or a path on the modelVolume" $name) }}
{{- else if and (contains "://" $source) $.Values.modelVolume }}
{{- fail (printf "models.%s and modelVolume would both be at /mnt/models: give one of them" $name) }}
{{- end }}
{{- end }}
{{- if and .apiKey.secret (or .seldon.executor (eq $platform "seldon-core-2")) }}
{{- fail "Seldon's agent and executor send no API key: leave apiKey.secret out" }}
{{- end }}

{{- if and .cache.volume .cache.claim.size }}
{{- fail "cache.volume and cache.claim.size each make the cache: give one of them" }}
{{- end }}
{{- if and .cache.claim.size (ne .cache.claim.accessMode "ReadWriteMany") (or .keda.enabled (gt (int .replicas) 1)) }}
{{- fail "replicas cannot share the cache's claim: set cache.claim.accessMode to ReadWriteMany, or leave cache.claim.size out" }}
{{- end }}

{{- if .keda.enabled }}
{{- if not .keda.prometheusURL }}{{ fail "KEDA reads its metrics from Prometheus: set keda.prometheusURL" }}{{ end }}
{{- if not (or .monitoring.scrape .keda.selector) }}
{{- fail "KEDA needs this release's metrics: set monitoring.scrape, or keda.selector if something else scrapes them" }}
{{- end }}
{{- if gt (int .keda.minReplicas) (int .keda.maxReplicas) }}{{ fail "keda.minReplicas is above keda.maxReplicas" }}{{ end }}
{{- if ne (int .replicas) 1 }}{{ fail "KEDA chooses the number of replicas: set keda.minReplicas in place of replicas" }}{{ end }}
{{- end }}
{{- end }}
