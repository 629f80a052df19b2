"""Search, confirm, retrain and export, on Ray Tune, Optuna and MLflow."""
