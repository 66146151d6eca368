"""What an agent learnt and whether to believe it: findings, evidence, clips and pages."""
