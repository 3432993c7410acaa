//! Redis Sentinel, Redis Cluster and Valkey.
