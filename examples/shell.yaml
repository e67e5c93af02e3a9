# Sweep a program that is not Python, and read its metric from what it prints.
name: shell
command: sh descent.sh
style: hydra  # This passes lr=0.01 in place of --lr 0.01.
exclusive:
  lr: [0.01, 0.1]
  seed: [1, 2, 3]
metric:
  name: loss
  goal: min
  regex: 'step (?P<step>\d+) loss (\S+)'
gpus: []
