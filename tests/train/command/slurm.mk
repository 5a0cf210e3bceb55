# make test-slurm    the script of --slurm on a real one-node cluster, in a scratch folder

.PHONY: test-slurm

test-slurm: $(TRAIN)
	@tests/train/command/real_slurm.sh $(TRAIN)
