# Gives the models volume to the releaser's user, on storage that ignores fsGroup. It runs as root,
# which the namespace refuses, so it is not among the resources of base/. See docs/deployment.md.
apiVersion: v1
kind: Pod
metadata:
  name: own-volume
  namespace: digitserve
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  containers:
    - name: own-volume
      image: busybox:1.37
      command: [chown, "1000:1000", /models]
      securityContext:
        runAsUser: 0
        allowPrivilegeEscalation: false
        capabilities: { drop: [ALL], add: [CHOWN] }
      volumeMounts:
        - { name: models, mountPath: /models }
  volumes:
    - name: models
      persistentVolumeClaim: { claimName: digitserve-models }
