# Kafka, a learner, the demo's events and the dashboard. See docs/testing.md.
name: bayou

x-bayou: &bayou
  build: .
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  environment: &environment
    BAYOU_BROKERS: kafka:19092

x-patience: &patience
  interval: 5s
  timeout: 15s
  start_period: 120s

services:
  kafka:
    image: apache/kafka:4.3.2
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka-data:/var/lib/kafka/data"]
    environment:
      CLUSTER_ID: bayou-demo-cluster-00A
      KAFKA_HEAP_OPTS: -Xmx512m
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      # Other containers come in by INTERNAL, and programs on the host by HOST.
      KAFKA_LISTENERS: INTERNAL://:19092,HOST://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: INTERNAL://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INTERNAL:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: "0"
    healthcheck:
      <<: *patience
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 15s # each check starts a JVM

  learner:
    <<: *bayou
    command: [learn, --topic, demo, --model, demo, --create-topic, --metrics-port, "9100"]
    restart: on-failure
    stop_grace_period: 30s
    depends_on:
      kafka: { condition: service_healthy }
    healthcheck:
      <<: *patience
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:9100/metrics')"]

  feed:
    <<: *bayou
    command: [demo, --feed, --topic, demo, --model, demo]
    depends_on:
      learner: { condition: service_healthy }

  dashboard:
    <<: *bayou
    command: [serve, --model, demo, --topic, demo, --host, 0.0.0.0, --port, "8000"]
    restart: on-failure
    ports: ["127.0.0.1:8000:8000"]
    environment:
      <<: *environment
      BAYOU_TOKEN: ${BAYOU_TOKEN:?choose a secret for the dashboard and export it, or put it in .env}
    depends_on:
      kafka: { condition: service_healthy }
    healthcheck:
      <<: *patience
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:8000/healthz')"]

volumes:
  kafka-data:
