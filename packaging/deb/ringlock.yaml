# Ringlock's configuration. Every key is in /usr/share/doc/ringlock/manual/configuration.md.
# After a change, run "sudo ringlock doctor" and "sudo systemctl restart ringlock".
format: 1

# Only this machine can connect. For a LAN, use host 0.0.0.0 and add "tls: local-ca".
listen: { host: 127.0.0.1, port: 8750 }

# The ledger, the audit log and its signing key.
data_dir: /var/lib/ringlock/state

# What orders simultaneous writes. On a Kria, "man ringlock-add-block" leads to hardware.
verifier: { kind: software }

# What a command upstream can see. The last --write folder is its home, where npx keeps its downloads.
launcher:
  - /usr/libexec/ringlock/sandbox
  - --read
  - /var/lib/ringlock/servers
  - --write
  - /var/lib/ringlock/work
  - --write
  - /var/lib/ringlock/home
  - --
