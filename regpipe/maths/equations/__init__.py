"""The normal equations XᵀWX·β = XᵀWy: assembled from the statistic, centred, factorised and checked for digits."""
