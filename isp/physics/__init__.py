"""The scattering problem: 2-D, TM or TE, exp(-iwt), SI units.

    J = chi E_tot    E_tot = E_inc + G_DOI J    E_sca_DOI = G_DOI J    E_sca_mea = G_mea J

chi = eps_r / eps_background - 1 is the contrast, and Im eps_r >= 0 is loss. Images are [y, x],
both ascending. In shapes, B counts scenes, F frequencies, S sources, R receivers, and N the
cells along a side of the domain of interest (DOI). [F,] marks an axis that is there only if the
geometry lists its wavelengths.
"""
