kubernetes: true
