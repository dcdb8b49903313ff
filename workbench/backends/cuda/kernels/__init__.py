"""The kernels. Shapes are parameters, so a dozen or so serve every model. All indices count floats."""
