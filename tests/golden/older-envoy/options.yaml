olderEnvoy: true
