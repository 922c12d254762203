# start.js gives the addresses and the secrets in the environment.
log-level: warn
drain: 100ms
channels:
  - { match: online, webhook: true }
