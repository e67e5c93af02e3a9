# Noisy gradient descent on a parabola, in awk. It takes lr=VALUE and seed=VALUE, and prints its loss.
awk -v "$1" -v "$2" 'BEGIN {
    srand(seed)
    position = 1
    for (step = 1; step <= 50; step++) {
        position -= lr * (2 * position + rand() - 0.5)
        print "step", step, "loss", position * position
    }
}'
