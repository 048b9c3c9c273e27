# Added to compose.yml, this gives the workers a GPU.
services:
  worker:
    build:
      args:
        DEVICE: cuda
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]
