"""The method: pools, the sampler, rewards, policies, the scheduler and the environment.

It deals in pair indices, and knows nothing of text or models.
"""
