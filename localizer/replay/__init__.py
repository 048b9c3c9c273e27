"""Past issues, their replay through the pipeline, baselines, metrics and the backtest."""
